#include "data/table/cell_reading.h"

namespace trainctl {

namespace {

[[noreturn]] void refuse(const RowSource& rows, const TableColumn& column, const TablePlan& plan,
                         std::string_view cause) {
  throw Error(ExitCode::bad_data, rows.place(), ": column ", column.name, ": ", in_quotes(column.cell_in(rows).str()),
              ' ', cause, "; correct it, leave it blank, or add it to `", plan.key("missing"), '`');
}

/// Nothing for a blank.
std::optional<Instant> date_of(const RowSource& rows, const TableColumn& column, const TablePlan& plan) {
  const TableCell& cell = column.cell_in(rows);
  if (plan.rules.is_blank(cell)) return std::nullopt;
  std::optional<Instant> date = CellRules::date(cell, column.date_order());
  if (!date && !column.notation.unit.empty() && CellRules::number(cell).is_number()) {
    date = date_from_number(CellRules::number(cell).value(false), column.notation.unit);
  }
  if (date || CellRules::is_placeholder(cell)) return date;
  const bool has_other_order =
      read_date(cell.text, DateOrder::day_first) || read_date(cell.text, DateOrder::month_first);
  refuse(rows, column, plan,
         has_other_order ? cat("is not a date with ", plan.key("date_order"), ' ',
                               Codec<DateOrder>::write(column.date_order()).text)
                         : "is not a date like 2024-01-31");
}

/// The unit that a cell which reads as a number is written with.
std::string_view unit_of_number(const TableCell& cell, const TableColumn& column) {
  if (cell.type == TableCell::Type::duration) return duration_unit;
  return column.notation.unit.empty() ? "" : currency_sign(cell.text);
}

}  // namespace

double value_of(const RowSource& rows, const TableColumn& column, const TablePlan& plan) {
  const TableCell& cell = column.cell_in(rows);
  if (column.type == ColumnType::date) return date_of(rows, column, plan).value_or(Instant{std::nan("")}).days;
  if (plan.rules.is_blank(cell)) return std::nan("");
  NumberReading reading = CellRules::number(cell);
  std::string_view unit;
  if (reading.is_number()) {
    unit = unit_of_number(cell, column);
  } else if (CellRules::is_placeholder(cell)) {
    return std::nan("");
  } else if (const std::optional<double> infinity = read_infinity(cell.text)) {
    reading = {*infinity, *infinity};
  } else if (const std::optional<Quantity> quantity = read_quantity(cell.text);
             quantity && !column.notation.unit.empty()) {
    reading = quantity->number;
    unit = quantity->unit;
  } else {
    refuse(rows, column, plan, "is not a number");
  }
  if (!unit.empty() && !is_same_unit(unit, column.notation.unit)) {
    refuse(rows, column, plan,
           column.notation.unit.empty() ? "is a duration, not a plain number"
                                        : cat("is not in the column's unit, ", column.notation.unit));
  }
  if (unit.empty() && column.notation.unit == duration_unit && reading.value(false) != 0 &&
      std::isfinite(reading.value(false))) {
    refuse(rows, column, plan, "is a plain number, not a duration like 1:30:00");
  }
  const double value = reading.is_ambiguous() ? reading.value(column.prefers_comma()) : reading.value(false);
  if (std::abs(value) < 1e37) return value;
  if (!column.takes_infinities) refuse(rows, column, plan, "is too large");
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

std::string date_part_of(const RowSource& rows, const TableColumn& column, const TablePlan& plan) {
  const std::optional<Instant> date = date_of(rows, column, plan);
  if (!date) return "";
  const CalendarTime time = calendar_time(*date);
  if (column.part == DatePart::weekday) return cat(time.weekday);
  return cat(column.part == DatePart::hour ? time.hour : time.month);
}

}  // namespace trainctl
