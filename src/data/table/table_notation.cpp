#include "data/table/table_notation.h"

#include <algorithm>

#include "base/log.h"

namespace trainctl {
namespace {

/// Whether the column's numbers show that its decimal mark is the comma, or that it is the point.
bool shows(const ColumnSurvey& column, bool comma) {
  return column.texts == 0 && (comma ? column.need_comma : column.need_point) > 0 &&
         (comma ? column.need_point : column.need_comma) == 0;
}

class Notation {
 public:
  Notation(const std::vector<ColumnSurvey>& surveys, const TableData& settings, const TableUse& use,
           const RowSource& rows)
      : surveys_(surveys), settings_(settings), key_prefix_(use.has_target ? "" : "--"), rows_(rows) {
    for (const ColumnSurvey& survey : surveys) {
      file_shows_comma_ = file_shows_comma_ || shows(survey, true);
      file_shows_point_ = file_shows_point_ || shows(survey, false);
    }
  }

  void settle(TableColumn& column) const {
    if (column.type == ColumnType::category) return;
    if (column.type == ColumnType::date) {
      const std::optional<DateOrder> order = date_order(column);
      column.date_order = order.value_or(DateOrder::day_first);
      if (order) column.notation = order == DateOrder::day_first ? "day_first" : "month_first";
    } else if (const std::optional<bool> comma = prefers_comma(column)) {
      column.prefers_comma = *comma;
      column.notation = *comma ? "comma" : "point";
    }
    std::vector<double> values;
    for (const NumberReading& reading : surveys_[column.index].first_values) {
      values.push_back(reading.value(column.prefers_comma || column.date_order == DateOrder::month_first));
    }
    std::ranges::sort(values);
    if (!values.empty()) column.origin = values[values.size() / 2];
  }

 private:
  void tell_of_guess(const TableColumn& column, const Witness& cell, std::string_view key) const {
    log::warning(cell.place, ": column ", column.name, ": ", in_quotes(cell.text), " is read with ", key, ' ',
                 column.notation, ", as the training data was; set ", key_prefix_, key, " to say otherwise");
  }

  /// Nothing if the column has no date for which it matters.
  std::optional<DateOrder> date_order(const TableColumn& column) const {
    const ColumnSurvey& own = surveys_[column.index];
    if (own.need_day_first != own.need_month_first) {
      return own.need_day_first > own.need_month_first ? DateOrder::day_first : DateOrder::month_first;
    }
    if (settings_.date_order || !own.first_ambiguous_date) return settings_.date_order;
    if (!column.notation.empty()) {
      tell_of_guess(column, *own.first_ambiguous_date, "date_order");
      return column.notation == "day_first" ? DateOrder::day_first : DateOrder::month_first;
    }
    throw Error(ExitCode::bad_data, own.first_ambiguous_date->place, ": column ", column.name, ": ",
                in_quotes(own.first_ambiguous_date->text), " could start with the day or the month; set ", key_prefix_,
                "date_order to day_first or month_first");
  }

  /// For 1,234 and 1.234, the column's other numbers decide; then the file's; then the training data's; then the
  /// delimiter.
  std::optional<bool> prefers_comma(const TableColumn& column) const {
    const ColumnSurvey& own = surveys_[column.index];
    if (settings_.decimal) return settings_.decimal == DecimalMark::comma;
    if (shows(own, true) || shows(own, false)) return shows(own, true);
    if (!own.first_ambiguous) return std::nullopt;
    if (file_shows_comma_ != file_shows_point_) return file_shows_comma_;
    const auto& [place, text] = *own.first_ambiguous;
    const bool has_comma = text.find(',') != std::string::npos;
    if (!column.notation.empty()) {
      if (has_comma != (column.notation == "comma")) tell_of_guess(column, *own.first_ambiguous, "decimal");
      return column.notation == "comma";
    }
    if (!has_comma) return false;
    if (rows_.suggests_decimal_commas()) return true;
    throw Error(ExitCode::bad_data, place, ": column ", column.name, ": ", in_quotes(text), " could be ",
                json_number(read_number(text).with_point), " or ", read_number(text).with_comma, "; set ", key_prefix_,
                "decimal to point for the first, or to comma for the second");
  }

  const std::vector<ColumnSurvey>& surveys_;
  const TableData& settings_;
  std::string_view key_prefix_;  ///< `predict` takes the keys as options.
  const RowSource& rows_;
  bool file_shows_comma_ = false;
  bool file_shows_point_ = false;
};

}  // namespace

void settle_notation(TablePlan& plan, const std::vector<ColumnSurvey>& surveys, const TableData& settings,
                     const TableUse& use, const RowSource& rows) {
  const Notation notation(surveys, settings, use, rows);
  for (TableColumn& column : plan.inputs) notation.settle(column);
  if (plan.target) notation.settle(*plan.target);
  if (plan.time) notation.settle(*plan.time);
}

}  // namespace trainctl
