#include "io/tabular/header_layout.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/log.h"
#include "io/tabular/cell_values.h"

namespace trainctl {

namespace {

using Record = std::vector<std::string>;
using Records = std::span<const Record>;

bool is_number(const std::string& field) { return read_number(field).is_number(); }

std::size_t filled(const Record& record) {
  return record.size() - static_cast<std::size_t>(std::ranges::count(record, ""));
}

bool could_be_header(const Record& record, std::size_t width) {
  const bool is_directive = lower(record[0]).starts_with("sep=");
  const bool has_index_column = width == 2 && record.size() == 2 && record[0].empty();
  return !is_directive && record.size() + 1 >= width && (2 * filled(record) > width || has_index_column);
}

/// A header has text above values, or dates above numbers, and does not come again in its column. Nothing if the rows
/// show neither.
std::optional<bool> looks_like_header(const Record& record, Records below) {
  bool is_numbered = record.size() > 2;  // As pandas heads columns that have no names.
  bool is_like_data = false;
  std::vector<const Record*> others;
  for (const Record& row : below) {
    if (row != record) others.push_back(&row);
  }
  for (std::size_t column = 0; column < record.size(); ++column) {
    const std::string& field = record[column];
    const bool is_its_number = record[0].empty() ? column == 0 || field == cat(column - 1) : field == cat(column);
    is_numbered = is_numbered && is_its_number;
    const auto is_mostly = [&](bool (*holds)(const std::string&)) {
      const auto is_so = [&](const Record& row) { return column < row.size() && holds(row[column]); };
      return 2 * std::ranges::count_if(below, is_so) > std::ssize(below);
    };
    const bool repeats =
        std::ranges::any_of(others, [&](const Record* row) { return column < row->size() && (*row)[column] == field; });
    const bool may_be_blank =
        field.empty() ||
        std::string_view(" na n/a nan null ? ").find(cat(' ', lower(field), ' ')) != std::string_view::npos;
    if (may_be_blank) continue;
    if (!repeats) {
      const bool stands_out = is_value(field) ? !is_number(field) && is_mostly(is_number) : is_mostly(is_value);
      if (stands_out) return true;
    }
    is_like_data = is_like_data || is_value(field) || repeats;
  }
  if (is_numbered) return true;
  return is_like_data ? std::optional(false) : std::nullopt;
}

std::optional<std::size_t> find_header(const RowSample& sample, const TableFormat& format) {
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

void HeaderLayout::tell_of_missing_header(const RowSource& rows, const TableFormat& format) const {
  if (!header.empty() || format.has_header || !format.columns.empty()) return;
  log::info(rows.path(), ": has no header, so its columns are ", few_of(rows.columns()));
}

bool HeaderLayout::is_repeated_in(const std::vector<TableCell>& cells) const {
  return std::ranges::equal(cells, header, {}, &TableCell::text) &&
         std::isdigit(static_cast<unsigned char>(header.back()[0])) == 0;
}

bool is_value(const std::string& field) {
  return is_number(field) || read_date(field, DateOrder::day_first) || read_date(field, DateOrder::month_first);
}

std::optional<std::size_t> find_by_names(const RowSample& sample, std::vector<std::string> names) {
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

HeaderLayout find_header_layout(const RowSample& sample, const TableFormat& format, const fs::path& path) {
  const std::vector<Record>& records = sample.records;
  if (records.empty()) throw Error(ExitCode::bad_data, path, ": has no rows; check how it was written");
  HeaderLayout layout{.names = Record(sample.width)};

  if (const auto header = find_header(sample, format)) {
    layout.records_before_data = *header + 1;
    layout.header = records[*header];
    layout.names = layout.header;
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
