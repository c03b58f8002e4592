#include "data/table/target_type.h"

#include <algorithm>
#include <bit>

#include "data/table/column_names.h"
#include "data/table/column_types.h"

namespace trainctl {

namespace {

/// How many rows each whole number has, in the numbers' order.
std::vector<double> histogram_of(const ColumnSurvey& column) {
  std::map<double, double> by_value;
  for (const auto& [bits, count] : column.counts) {
    if (const auto value = std::bit_cast<double>(bits); std::isfinite(value)) {
      by_value[value] = static_cast<double>(count);
    }
  }
  std::vector<double> counts;
  counts.reserve(by_value.size());
  for (const auto& [value, count] : by_value) counts.push_back(count);
  return counts;
}

/// Neighbouring quantities are about as frequent as each other, while labels' numbers say nothing of their frequency.
/// This is von Neumann's ratio, halved so that it is 1 for independent counts. Square roots even out the noise.
bool is_smooth(std::vector<double> counts) {
  double mean = 0;
  for (double& count : counts) {
    count = std::sqrt(count);
    mean += count / static_cast<double>(counts.size());
  }
  double spread = 0;
  double steps = 0;
  for (std::size_t at = 0; at < counts.size(); ++at) {
    spread += std::pow(counts[at] - mean, 2);
    if (at > 0) steps += std::pow(counts[at] - counts[at - 1], 2) / 2;
  }
  return spread > 1e-6 && steps < 0.5 * spread;
}

/// For whole numbers. Nothing if it is unclear.
std::optional<bool> are_classes(const std::string& name, const ColumnSurvey& column) {
  const auto distinct = static_cast<double>(column.counts.size());
  const double rows_each = static_cast<double>(column.tracked) / distinct;
  const bool is_named_so = is_named_like_classes(name);
  const bool is_vague = is_named_like_any_target(name);
  if (column.counts.size() <= few_values) return is_named_so || distinct < 6 || rows_each >= 1.5;
  if (rows_each < 2) return false;

  const SeriesStats& values = column.series_stats[0];
  const double filled = distinct / (values.greatest - values.least + 1);
  const bool is_numbering = (values.least == 0 || values.least == 1) && filled >= 0.9;
  if (is_named_so && (is_numbering || !is_vague)) return true;
  if (rows_each < 3) return false;
  const std::vector<double> counts = histogram_of(column);
  // Classes are sometimes numbered by their frequency.
  const bool is_ranked = is_vague && std::ranges::is_sorted(counts, std::greater());
  if (is_smooth(counts) && !(is_ranked && is_numbering)) return false;
  if (!is_numbering) {
    return is_named_so || (is_vague && filled < 0.5 && rows_each >= 10) ? std::nullopt : std::optional(false);
  }
  const auto [fewest, most] = std::ranges::minmax(counts);
  return is_vague && fewest == most ? std::optional(true) : std::nullopt;
}

}  // namespace

ColumnType target_type(const std::string& name, const ColumnSurvey& column) {
  const ColumnType content = content_type(name, column, "set task: classification");
  const bool hardly_repeats = column.counts.size() > 30 && 10 * std::ssize(column.counts) > 7 * column.tracked;
  if (content == ColumnType::date || (content == ColumnType::category && hardly_repeats)) {
    throw BadKey("target", name,
                 " holds dates, or text that hardly ever repeats; choose another column, or set task: classification");
  }
  if (content == ColumnType::category) return content;
  if (column.has_fractions || unit_of(column) == duration_unit) return ColumnType::number;
  if (column.quantities > 0) return column.counts.size() <= few_values ? ColumnType::category : ColumnType::number;
  if (const std::optional<bool> classes = are_classes(name, column)) {
    return *classes ? ColumnType::category : ColumnType::number;
  }
  throw BadKey("task", "missing; the ", with_commas(std::ssize(column.counts)), " whole numbers in ", name,
               " could be classes or quantities, so set it to classification or regression");
}

}  // namespace trainctl
