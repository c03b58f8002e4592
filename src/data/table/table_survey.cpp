#include "data/table/table_survey.h"

#include <algorithm>
#include <bit>

#include "data/table/total_rows.h"

namespace trainctl {

namespace {

/// So many different fractions, typed or all with one mark, that the rest could only be errors. Reading the rows finds
/// those.
bool is_settled(const ColumnSurvey& column, const TableCell& cell, std::size_t enough) {
  return column.counts.size() >= enough && column.has_fractions && column.numbers == column.values() &&
         (cell.number || (column.need_point == 0) != (column.need_comma == 0)) && column.currencies.empty();
}

/// Adds one cell to its column's survey.
class CellNote {
 public:
  CellNote(ColumnSurvey& column, const TableCell& cell, const RowSource& rows)
      : column_(column), cell_(cell), rows_(rows) {}

  void take(const NumberReading& number, std::size_t most_tracked) {
    double value = number.value(false);
    // A text that has been seen before needs only to be counted.
    if (const auto known = number.is_number() ? column_.spellings.end() : column_.spellings.find(cell_.text);
        known != column_.spellings.end()) {
      ++column_.texts;
      ++known->second.count;
      column_.quantities += static_cast<int>(known->second.is_quantity);
      count(known->second.key, most_tracked);
      return;
    }
    if (number.is_number() && std::abs(value) < 1e37) {
      ++column_.numbers;
      note_number(number);
      note_bare_number(value);
    } else if (number.is_number() || read_infinity(cell_.text)) {
      ++column_.infinities;
    } else if (const NumberReading days = note_date(); days.is_number()) {
      value = days.value(false);
    } else if (CellRules::is_placeholder(cell_)) {
      ++column_.placeholders;
    } else {
      const std::uint64_t key = std::hash<std::string>{}(folded(cell_.text));
      note_text(key);
      count(key, most_tracked);
      return;
    }
    const bool is_exact = std::abs(value) < 1e15;
    count(is_exact ? std::bit_cast<std::uint64_t>(value + 0.0) : std::hash<std::string>{}(folded(cell_.str())),
          most_tracked);
  }

 private:
  void witness(std::optional<ExampleCell>& first) const {
    if (!first) first = ExampleCell{rows_.place(), cell_.str()};
  }

  void note_kind(std::vector<std::pair<std::string, ExampleCell>>& kinds, std::string_view kind) const {
    constexpr std::size_t most_kinds = 12;
    const auto is_same = [&](const auto& known) { return is_same_unit(known.first, kind); };
    if (kinds.size() < most_kinds && std::ranges::none_of(kinds, is_same)) {
      kinds.emplace_back(kind, ExampleCell{rows_.place(), cell_.str()});
    }
  }

  void keep_value(const NumberReading& reading) {
    constexpr std::size_t values_kept = 101;
    if (column_.first_values.size() < values_kept) column_.first_values.push_back(reading);
  }

  void note_number(const NumberReading& reading) {
    const double value = reading.value(false);
    column_.has_fractions = column_.has_fractions || value != std::floor(value);
    keep_value(reading);
    if (cell_.number) return;
    column_.need_point += static_cast<int>(std::isnan(reading.with_comma));
    column_.need_comma += static_cast<int>(std::isnan(reading.with_point));
    if (reading.is_ambiguous()) witness(column_.first_ambiguous);
  }

  void note_bare_number(double value) {
    column_.series_stats[0].add(value);
    column_.durations += static_cast<int>(cell_.type == TableCell::Type::duration);
    column_.has_leading_zeros = column_.has_leading_zeros || is_padded(cell_.text);
    if (value != 0 && cell_.type != TableCell::Type::duration) witness(column_.first_bare_number);
    const auto is_sign = [](unsigned char byte) { return byte == '$' || byte >= 0x80; };
    if (std::ranges::none_of(cell_.text, is_sign)) return;
    if (const std::string_view sign = currency_sign(cell_.text); !sign.empty()) note_kind(column_.currencies, sign);
  }

  /// Days with the day first and with the month first, in place of a number's two readings.
  NumberReading note_date() {
    const std::optional<Instant> day_first = CellRules::date(cell_, DateOrder::day_first);
    const std::optional<Instant> month_first = CellRules::date(cell_, DateOrder::month_first);
    NumberReading days;
    if (day_first) days.with_point = day_first->days;
    if (month_first) days.with_comma = month_first->days;
    if (!days.is_number()) return days;
    ++column_.dates;
    if (day_first) column_.series_stats[0].add(*day_first);
    if (month_first) column_.series_stats[1].add(*month_first);
    column_.need_day_first += static_cast<int>(!month_first);
    column_.need_month_first += static_cast<int>(!day_first);
    if (days.is_ambiguous()) witness(column_.first_ambiguous_date);
    keep_value(days);
    return days;
  }

  void note_text(std::uint64_t key) {
    constexpr std::size_t longest_spelling = 64;
    ++column_.texts;
    witness(column_.first_text);
    const std::optional<Quantity> quantity = read_quantity(cell_.text);
    if (quantity) {
      ++column_.quantities;
      column_.has_spaced_units = column_.has_spaced_units || quantity->is_spaced;
      note_kind(column_.units, quantity->unit);
      if (quantity->unit == duration_unit) {
        witness(quantity->has_two_parts ? column_.first_short_duration : column_.first_full_duration);
      }
      note_number(quantity->number);
    } else {
      witness(column_.first_word);
    }
    if (cell_.text.size() <= longest_spelling && column_.spellings.size() < 4 * ColumnSurvey::most_tracked) {
      column_.spellings.emplace(cell_.text, Spelling{.count = 1, .key = key, .is_quantity = quantity.has_value()});
    }
  }

  void count(std::uint64_t key, std::size_t most_tracked) {
    const auto entry =
        column_.counts.size() < most_tracked ? column_.counts.try_emplace(key).first : column_.counts.find(key);
    if (entry == column_.counts.end()) return;
    ++entry->second;
    ++column_.tracked;
  }

  ColumnSurvey& column_;
  const TableCell& cell_;
  const RowSource& rows_;
};

void note_blank(ColumnSurvey& column, const TableCell& cell) {
  if (cell.text.size() == 2 && lower(cell.text) == "na") ++column.spellings_of_na[cell.str()];
}

}  // namespace

void SeriesStats::add(double value) {
  least = std::min(least, value);
  greatest = std::max(greatest, value);
  rises += static_cast<int>(value > last);
  falls += static_cast<int>(value < last);
  last = value;
}

void SeriesStats::add(const Instant& date) {
  add(date.days);
  const CalendarTime time = calendar_time(date);
  weekdays |= 1U << time.weekday;
  hours |= 1U << time.hour;
  months |= 1U << time.month;
  has_days_within_months = has_days_within_months || (time.day > 1 && time.day < 28);
}

std::vector<ColumnSurvey> survey_table(RowSource& rows, const CellRules& rules, const SurveyScope& scope,
                                       TotalRows* totals) {
  constexpr std::size_t most_classes_tracked = 200'000;
  std::vector<ColumnSurvey> columns(rows.columns().size());
  // A tracked value takes ten times the memory of a stored one, which tells in a wide table.
  const std::size_t enough = columns.size() > 1000 ? 128 : ColumnSurvey::most_tracked;
  std::vector<NumberReading> numbers(columns.size());
  for (std::int64_t row = 0; rows.next(); ++row) {
    if (std::ranges::binary_search(scope.skipped_rows, row)) continue;
    const std::vector<TableCell>& cells = rows.cells();
    std::ranges::transform(cells, numbers.begin(), CellRules::number);
    if (totals != nullptr) totals->observe(rows, numbers);
    if (scope.target && rules.is_blank(cells[*scope.target], scope.target_notation)) {
      note_blank(columns[*scope.target], cells[*scope.target]);
      continue;
    }
    for (std::size_t index = 0; index < cells.size(); ++index) {
      ColumnSurvey& column = columns[index];
      const bool is_target = index == scope.target;
      ++column.rows;
      column.text_bytes += cells[index].text.size();
      if (is_settled(column, cells[index], enough)) continue;
      if (!is_target && rules.is_blank(cells[index])) {
        note_blank(column, cells[index]);
      } else {
        CellNote(column, cells[index], rows).take(numbers[index], is_target ? most_classes_tracked : enough);
      }
    }
  }
  rows.rewind();
  return columns;
}

}  // namespace trainctl
