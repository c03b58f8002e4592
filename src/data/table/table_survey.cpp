#include "data/table/table_survey.h"

#include <algorithm>
#include <bit>

namespace trainctl {

namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_padded(std::string_view number) { return number.size() > 1 && number[0] == '0' && is_digit(number[1]); }

bool equal_but_for_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a[0] | 0x20) == (b[0] | 0x20) &&
         std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

/// Days with the day first and with the month first, in place of a number's two readings.
NumberReading both_dates(std::string_view text) {
  return {read_date(text, DateOrder::day_first).value_or(std::nan("")),
          read_date(text, DateOrder::month_first).value_or(std::nan(""))};
}

/// So many different fractions, all with one mark, that the rest could only be errors. Reading the rows finds those.
bool is_settled(const ColumnSurvey& column, std::size_t enough) {
  return column.distinct.size() >= enough && column.has_fractions && column.numbers == column.values() &&
         (column.need_point == 0) != (column.need_comma == 0);
}

void note(ColumnSurvey& column, const TableCell& cell, const RowSource& rows) {
  constexpr std::size_t values_kept = 101;
  const auto witness = [&](std::optional<Witness>& first) {
    if (!first) first = Witness{rows.place(), cell.str()};
  };
  NumberReading reading = CellRules::number(cell);
  if (reading.is_number()) {
    const double value = reading.value(false);
    ++column.numbers;
    column.has_leading_zeros = column.has_leading_zeros || is_padded(cell.text);
    column.need_point += static_cast<int>(std::isnan(reading.with_comma));
    column.need_comma += static_cast<int>(std::isnan(reading.with_point));
    column.has_fractions = column.has_fractions || value != std::floor(value);
    if (reading.is_ambiguous()) witness(column.first_ambiguous);
  } else if (const NumberReading days = both_dates(cell.text); days.is_number()) {
    ++column.dates;
    column.need_day_first += static_cast<int>(std::isnan(days.with_comma));
    column.need_month_first += static_cast<int>(std::isnan(days.with_point));
    if (days.is_ambiguous()) witness(column.first_ambiguous_date);
    reading = days;
  } else if (CellRules::is_placeholder(cell)) {
    ++column.placeholders;
  } else {
    ++column.texts;
    column.texts_after_digits += static_cast<int>(is_digit(cell.text.front()) && !is_digit(cell.text.back()));
    witness(column.first_text);
  }
  if (reading.is_number() && column.first_values.size() < values_kept) column.first_values.push_back(reading);
  if (column.distinct.size() == ColumnSurvey::most_tracked) return;
  const bool is_exact = std::abs(reading.value(false)) < 1e15;
  column.distinct.insert(is_exact ? std::bit_cast<std::size_t>(reading.value(false) + 0.0)
                                  : std::hash<std::string>{}(folded(cell.str())));
  ++column.tracked;
}

}  // namespace

CellRules::CellRules(const std::vector<std::string>& missing) {
  for (const std::string& text : missing) {
    if (!trim(text).empty()) missing_.emplace_back(trim(text));
  }
}

bool CellRules::is_blank(const TableCell& cell) const {
  if (cell.number) {
    return std::ranges::any_of(missing_, [&](const std::string& text) {
      return text[0] <= '9' && text[0] >= '-' && read_number(text).with_point == cell.number;
    });
  }
  return cell.text.empty() ||
         std::ranges::any_of(missing_, [&](const std::string& text) { return equal_but_for_case(text, cell.text); });
}

bool CellRules::is_placeholder(const TableCell& cell) {
  const auto is_same = [&](std::string_view text) { return equal_but_for_case(text, cell.text); };
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"None", "-", "--", "\u2013", "\u2014", ".", "\\N", "<NA>", "NaT"},
      is_same);
}

std::string CellRules::category(const TableCell& cell) {
  const NumberReading reading = number(cell);
  const bool is_plain =
      cell.text.find_first_not_of("0123456789.,+-") == std::string_view::npos && !is_padded(cell.text);
  return is_plain && std::abs(reading.value(true)) < 1e15
             ? json_number(reading.value(cell.text.find(',') != std::string_view::npos) + 0.0)
             : folded(cell.str());
}

std::vector<ColumnSurvey> survey_table(RowSource& rows, const CellRules& rules, std::optional<std::size_t> target) {
  std::vector<ColumnSurvey> columns(rows.columns().size());
  // A tracked value takes ten times the memory of a stored one, which tells in a wide table.
  const std::size_t enough = columns.size() > 1000 ? 128 : ColumnSurvey::most_tracked;
  while (rows.next()) {
    const std::vector<TableCell>& cells = rows.cells();
    if (target && rules.is_blank(cells[*target])) continue;
    for (std::size_t index = 0; index < cells.size(); ++index) {
      ColumnSurvey& column = columns[index];
      ++column.rows;
      column.text_bytes += cells[index].text.size();
      if (!is_settled(column, enough) && !rules.is_blank(cells[index])) note(column, cells[index], rows);
    }
  }
  rows.rewind();
  return columns;
}

}  // namespace trainctl
