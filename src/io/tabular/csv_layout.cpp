#include "io/tabular/csv_layout.h"

#include <algorithm>
#include <map>

#include "io/tabular/csv_records.h"

namespace trainctl {

namespace {

using Record = std::vector<std::string>;

/// The first records under one choice of delimiter.
struct Sample : RowSample {
  char delimiter = ',';
  std::size_t records_of_that_width = 0;
};

Sample take_sample(const fs::path& path, const TableFormat& format, char delimiter) {
  std::size_t most_records = 100;
  Sample sample{.delimiter = delimiter};
  CsvRecords reader(path, format, delimiter);
  std::map<std::size_t, std::size_t> widths;
  try {
    for (std::vector<TableCell> fields; sample.records.size() < most_records && reader.next(fields);) {
      // NumPy writes its header as a comment.
      if (delimiter == ' ' && sample.records.empty() && fields.size() > 1 && fields[0].text == "#") {
        fields.erase(fields.begin());
      }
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

double share_of_values(const Sample& sample) {
  double values = 0;
  double fields = 1;
  for (const Record& record : sample.records) {
    values += static_cast<double>(std::ranges::count_if(record, is_value));
    fields += static_cast<double>(record.size());
  }
  return values / fields;
}

/// Spaces are everywhere in text, so they count as delimiters only if they make a regular table of more values.
bool is_lined_up(const Sample& spaced, const Sample& other, const TableFormat& format) {
  if (spaced.width < 2) return false;
  if (find_by_names(other, format.expected_names)) return false;
  const bool is_regular = 10 * spaced.records_of_that_width >= 8 * spaced.records.size();
  if ((other.width == 1 || is_regular) && find_by_names(spaced, format.expected_names) == 0) return true;
  if (std::ranges::any_of(format.known_layouts, [](const Record& layout) { return layout.size() == 1; })) return false;
  const bool has_header_of_one = spaced.records[0].size() == 1 && spaced.width == 2;
  // Another delimiter that fits may only be the numbers' decimal comma, or a tab among the spaces.
  const double least_share = other.width == 1 ? share_of_values(other) : std::max(0.6, share_of_values(other));
  return is_regular && !has_header_of_one && share_of_values(spaced) > least_share;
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
  if (format.likely_delimiter) {
    Sample sample = take_sample(path, format, *format.likely_delimiter);
    if (score(sample) > 0 && score(sample) >= score(best) && sample.width >= best.width) return sample;
  }
  if (best.width > 1 && share_of_values(best) > 0.9) return best;
  try {
    Sample spaced = take_sample(path, format, ' ');
    if (is_lined_up(spaced, best, format)) return spaced;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it only shows that spaces are not the delimiter.
  }
  return best;
}

}  // namespace

CsvLayout find_csv_layout(const fs::path& path, const TableFormat& format) {
  const Sample sample = best_sample(path, format);
  return {find_header_layout(sample, format, path), sample.delimiter};
}

}  // namespace trainctl
