#include "data/table/column_types.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "data/table/column_names.h"

namespace trainctl {

namespace {

/// Codes such as the seat 12A have a number and letters too, and addresses a number and a word.
bool holds_quantities(const ColumnSurvey& column) {
  constexpr std::size_t most_units = 8;
  const bool may_be_codes = !column.has_fractions && !column.has_spaced_units &&
                            std::ranges::all_of(column.units, [](const auto& unit) { return unit.first.size() == 1; });
  const bool are_ordinals = std::ranges::any_of(column.units, [](const auto& unit) { return unit.first == "th"; });
  return column.quantities > 0 && column.units.size() <= most_units && !are_ordinals &&
         (!may_be_codes || column.units.size() <= 2) &&
         10 * (column.quantities + column.numbers) >= 9 * column.values();
}

/// Two cells that are not in one unit.
std::optional<std::pair<ExampleCell, ExampleCell>> clash_of_units(const ColumnSurvey& column) {
  if (column.currencies.size() > 1) return std::pair(column.currencies[1].second, column.currencies[0].second);
  if (column.units.size() > 1) return std::pair(column.units[1].second, column.units[0].second);
  if (column.first_short_duration && column.first_full_duration) {
    return std::pair(*column.first_short_duration, *column.first_full_duration);
  }
  if (column.units.empty() || !column.first_bare_number) return std::nullopt;
  return std::pair(column.units[0].second, *column.first_bare_number);
}

}  // namespace

bool is_id(const std::string& name, const ColumnSurvey& column, bool omits_first_name) {
  // Without a header, a first column is an index only if it counts from the start.
  const bool is_counter =
      !column.first_values.empty() && column.first_values[0].with_point <= 1 && column.first_values[0].with_point >= 0;
  return is_named_like_id(name) && (name != "column_1" || omits_first_name || is_counter || column.texts > 0) &&
         !column.has_fractions && column.tracked > 1 && std::ssize(column.counts) == column.tracked;
}

bool is_free_text(const ColumnSurvey& column) {
  const auto is_learnable = [](const auto& value) { return value.second >= learnable_count; };
  return column.counts.size() > 30 && 10 * std::ssize(column.counts) > 7 * column.tracked &&
         std::ranges::none_of(column.counts, is_learnable);
}

ColumnType content_type(const std::string& name, const ColumnSurvey& column, const std::string& remedy) {
  const bool has_units = holds_quantities(column);
  const std::int64_t numbers = column.numbers + (has_units ? column.quantities : 0);
  const std::int64_t most = std::max(numbers, column.dates);
  const ColumnType type = numbers >= column.dates ? ColumnType::number : ColumnType::date;
  if (most == 0 || 10 * most < 9 * column.values() || column.holds_padded_codes()) return ColumnType::category;
  const bool has_few_values = column.counts.size() <= few_values;

  if (const auto clash = clash_of_units(column); clash && type == ColumnType::number) {
    if (has_few_values) return ColumnType::category;
    throw Error(ExitCode::bad_data, clash->first.place, ": column ", name, ": ", in_quotes(clash->first.text), " and ",
                in_quotes(clash->second.text), " are not in one unit; convert them, or ", remedy);
  }
  const std::optional<ExampleCell>& stray = has_units ? column.first_word : column.first_text;
  if (!stray) return type;
  const std::string cause =
      cat(stray->place, ": column ", name, ": ", in_quotes(stray->text), " is not a ",
          type == ColumnType::number ? "number" : "date", ", though ", with_commas(most), " other cells are");
  if (!has_few_values) throw Error(ExitCode::bad_data, cause, "; correct it, add it to `missing`, or ", remedy);
  log::warning(cause, "; the column's few values are taken for categories");
  return ColumnType::category;
}

std::string unit_of(const ColumnSurvey& column) {
  if (column.durations > 0) return std::string(duration_unit);
  if (!column.units.empty()) return column.units[0].first;
  return column.currencies.empty() ? "" : column.currencies[0].first;
}

std::optional<NumberedDates> numbered_dates(const ColumnSurvey& column) {
  if (column.numbers == 0 || column.numbers < column.values() || column.durations > 0) return std::nullopt;
  std::vector<double> numbers = {column.series_stats[0].least, column.series_stats[0].greatest};
  for (const auto& [bits, count] : column.counts) {
    const auto number = std::bit_cast<double>(bits);
    if (number >= numbers[0] && number <= numbers[1]) numbers.push_back(number);
  }
  for (const std::string_view unit : date_units) {
    NumberedDates dates{std::string(unit)};
    const auto add = [&](double number) {
      const std::optional<Instant> date = date_from_number(number, unit);
      if (date) dates.series.add(*date);
      return date && date->days >= 3652 && date->days < 32'872;
    };
    if (std::ranges::all_of(numbers, add)) return dates;
  }
  return std::nullopt;
}

std::vector<DatePart> telling_parts(const SeriesStats& dates) {
  constexpr double nearly_a_year = 330;
  std::vector<DatePart> parts;
  if (std::popcount(dates.weekdays) > 1 && dates.has_days_within_months) parts.push_back(DatePart::weekday);
  if (std::popcount(dates.hours) > 1) parts.push_back(DatePart::hour);
  if (std::popcount(dates.months) > 1 && dates.greatest - dates.least >= nearly_a_year) {
    parts.push_back(DatePart::month);
  }
  return parts;
}

}  // namespace trainctl
