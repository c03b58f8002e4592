#include "io/tabular/csv_layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "io/tabular/cell_values.h"
#include "io/tabular/csv_records.h"
#include "io/tabular/dates.h"

namespace trainctl {

namespace {

using Record = std::vector<std::string>;
using Records = std::span<const Record>;

/// The first records under one choice of delimiter.
struct Sample {
  char delimiter = ',';
  std::vector<Record> records;
  std::size_t width = 0;  ///< The most usual one.
  std::size_t records_of_that_width = 0;
};

Sample take_sample(const fs::path& path, const TableFormat& format, char delimiter) {
  std::size_t most_records = 100;
  Sample sample{delimiter};
  CsvRecords reader(path, format.encoding, delimiter);
  std::map<std::size_t, std::size_t> widths;
  try {
    for (std::vector<TableCell> fields; sample.records.size() < most_records && reader.next(fields);) {
      std::ranges::transform(fields, std::back_inserter(sample.records.emplace_back()), &TableCell::str);
      ++widths[fields.size()];
      if (fields.size() > 10'000) most_records = 20;  // They are held as text.
    }
  } catch (const Error&) {
    // Reading the rows reports it, if it is not just the wrong delimiter's doing.
    if (sample.records.empty()) throw;
  }
  for (const auto& [width, count] : widths) {
    if (count >= sample.records_of_that_width) {
      std::tie(sample.width, sample.records_of_that_width) = std::pair(width, count);
    }
  }
  return sample;
}

Sample best_sample(const fs::path& path, const TableFormat& format) {
  if (format.delimiter) return take_sample(path, format, *format.delimiter);
  Sample best = take_sample(path, format, ',');
  const auto score = [](const Sample& sample) { return sample.width > 1 ? sample.records_of_that_width : 0; };
  // A tie goes against the comma, which numbers and prose are full of.
  for (const char delimiter : {'|', ';', '\t'}) {
    Sample sample = take_sample(path, format, delimiter);
    if (score(sample) > 0 && score(sample) >= score(best)) best = std::move(sample);
  }
  return best;
}

bool is_value(const std::string& field) {
  return read_number(field).is_number() || read_date(field, DateOrder::day_first) ||
         read_date(field, DateOrder::month_first);
}

std::size_t filled(const Record& record) {
  return record.size() - static_cast<std::size_t>(std::ranges::count(record, ""));
}

bool could_be_header(const Record& record, std::size_t width) {
  const bool is_directive = lower(record[0]).starts_with("sep=");
  const bool has_index_column = width == 2 && record.size() == 2 && record[0].empty();
  return !is_directive && record.size() + 1 >= width && (2 * filled(record) > width || has_index_column);
}

std::optional<std::size_t> find_by_names(const Sample& sample, std::vector<std::string> names) {
  std::ranges::transform(names, names.begin(), folded);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const auto matches = [&](const Record& record) {
    std::set<std::string> found;  // A row of answers may have one column's name many times.
    for (const std::string& field : record) {
      if (std::string name = folded(field); std::ranges::binary_search(names, name)) found.insert(std::move(name));
    }
    return found.size();
  };
  const auto best = std::ranges::max_element(sample.records, {}, [&](const Record& record) {
    return std::pair(matches(record), could_be_header(record, sample.width));
  });
  return 2 * matches(*best) > names.size() ? std::optional(static_cast<std::size_t>(best - sample.records.begin()))
                                           : std::nullopt;
}

/// A header has text above numbers, and does not come again in its column. Nothing if the rows show neither.
std::optional<bool> looks_like_header(const Record& record, Records below) {
  bool is_numbered = record.size() > 2;  // As pandas heads columns that have no names.
  bool is_like_data = false;
  std::vector<const Record*> others;
  for (const Record& row : below) {
    if (row != record) others.push_back(&row);
  }
  for (std::size_t column = 0; column < record.size(); ++column) {
    const std::string& field = record[column];
    is_numbered = is_numbered && (record[0].empty() ? column == 0 || field == cat(column - 1) : field == cat(column));
    const auto values =
        std::ranges::count_if(below, [&](const Record& row) { return column < row.size() && is_value(row[column]); });
    const bool repeats =
        std::ranges::any_of(others, [&](const Record* row) { return column < row->size() && (*row)[column] == field; });
    const bool may_be_blank =
        field.empty() ||
        std::string_view(" na n/a nan null ? ").find(cat(' ', lower(field), ' ')) != std::string_view::npos;
    if (may_be_blank) continue;
    if (2 * values > std::ssize(below) && !is_value(field) && !repeats) return true;
    is_like_data = is_like_data || is_value(field) || repeats;
  }
  if (is_numbered) return true;
  return is_like_data ? std::optional(false) : std::nullopt;
}

std::optional<std::size_t> find_header(const Sample& sample, const TableFormat& format) {
  if (format.has_header == false) return std::nullopt;
  if (const auto named = find_by_names(sample, format.columns.empty() ? format.expected_names : format.columns)) {
    return named;
  }
  const Records records = sample.records;
  auto first = std::ranges::find_if(records, [&](const Record& record) {
    return could_be_header(record, sample.width) && (record.size() == sample.width || !record[0].starts_with('#'));
  });
  // A line of prose can by chance have nearly the table's width.
  const auto is_header = [&](auto record) {
    return record != records.end() && looks_like_header(*record, {record + 1, records.end()}).value_or(false);
  };
  if (first == records.end()) first = records.begin();
  while (is_header(first + 1) && could_be_header(first[1], sample.width) && std::ranges::none_of(first[1], is_value) &&
         first->size() != sample.width) {
    ++first;
  }
  const bool has_header =
      format.has_header || looks_like_header(*first, {first + 1, records.end()}).value_or(format.columns.empty());
  return has_header ? std::optional(static_cast<std::size_t>(first - records.begin())) : std::nullopt;
}

}  // namespace

CsvLayout find_csv_layout(const fs::path& path, const TableFormat& format) {
  const Sample sample = best_sample(path, format);
  const std::vector<Record>& records = sample.records;
  if (records.empty()) throw Error(ExitCode::bad_data, path, ": has no rows; check how it was written");
  CsvLayout layout{.delimiter = sample.delimiter, .names = Record(sample.width)};

  if (const auto header = find_header(sample, format)) {
    layout.records_before_data = *header + 1;
    layout.names = layout.header = records[*header];
    // R leaves the name of its row names out.
    const auto is_one_longer = [&](const Record& row) { return row.size() == layout.header.size() + 1; };
    const Records below = Records(records).subspan(*header + 1);
    if (std::ranges::all_of(below, is_one_longer) &&
        std::ranges::any_of(below, [](const Record& row) { return !row.back().empty(); })) {
      layout.names.insert(layout.names.begin(), "");
    }
  } else {
    const auto is_title = [&](const Record& record) {
      return sample.width > 1 && filled(record) == 1 && !record[0].empty() && !is_value(record[0]) &&
             record.size() != sample.width;
    };
    layout.records_before_data =
        static_cast<std::size_t>(std::ranges::find_if_not(records, is_title) - records.begin());
    const auto known = std::ranges::find(format.known_layouts, sample.width, &Record::size);
    if (known != format.known_layouts.end()) layout.names = *known;
  }
  if (format.columns.empty()) return layout;
  if (format.columns.size() != layout.names.size()) {
    throw BadKey("columns", "has ", counted(std::ssize(format.columns), "name"), ", but ", path, " has ",
                 counted(std::ssize(layout.names), "column"), "; give one for each");
  }
  layout.names = format.columns;
  return layout;
}

}  // namespace trainctl
