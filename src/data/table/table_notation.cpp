#include "data/table/table_notation.h"

#include <algorithm>

#include "base/log.h"

namespace trainctl {
namespace {

/// One of the two matters in which a cell may have two readings.
struct Question {
  std::string_view key;
  std::array<std::string_view, 2> answers;
  std::array<std::int64_t, 2> needs{};  ///< How many of the column's cells can be read only with each answer.
  std::optional<ExampleCell> ambiguous;
  std::string given;      ///< By the key.
  std::string elsewhere;  ///< What the file's other columns show.

  std::string shown() const {
    return (needs[0] > 0) == (needs[1] > 0) ? "" : std::string(answers[needs[0] > 0 ? 0 : 1]);
  }
  bool is_shown_both_ways() const { return needs[0] > 0 && needs[1] > 0; }
};

Question decimal_question(const ColumnSurvey& column) {
  return {"decimal", enum_names<DecimalMark>, {column.need_point, column.need_comma}, column.first_ambiguous};
}

Question order_question(const ColumnSurvey& column) {
  return {"date_order",
          enum_names<DateOrder>,
          {column.need_day_first, column.need_month_first},
          column.first_ambiguous_date};
}

/// The one answer that the file's columns of numbers show, if they agree.
std::string decimal_of_file(const std::vector<ColumnSurvey>& surveys) {
  Question file = decimal_question({});
  for (const ColumnSurvey& column : surveys) {
    const std::string shown = column.first_word ? "" : decimal_question(column).shown();
    if (!shown.empty()) ++file.needs[shown == file.answers[0] ? 0 : 1];
  }
  return file.shown();
}

class NotationResolver {
 public:
  NotationResolver(const TablePlan& plan, const std::vector<ColumnSurvey>& surveys, const TableData& settings,
                   const TableUse& use, const RowSource& rows)
      : plan_(plan),
        surveys_(surveys),
        settings_(settings),
        use_(use),
        rows_(rows),
        file_decimal_(decimal_of_file(surveys)) {}

  void resolve(TableColumn& column) const {
    if (column.index == TableColumn::absent || (column.type == ColumnType::category && !column.part)) return;
    const ColumnSurvey& survey = surveys_[column.index];
    const bool is_number = column.type == ColumnType::number;
    Question question = is_number ? decimal_question(survey) : order_question(survey);
    if (is_number) question.elsewhere = file_decimal_;
    if (is_number && settings_.decimal) question.given = Codec<DecimalMark>::write(*settings_.decimal).text;
    if (!is_number && settings_.date_order) question.given = Codec<DateOrder>::write(*settings_.date_order).text;
    column.notation.convention = answer(question, column);
    if (column.origin || column.part) return;

    std::vector<double> values;
    values.reserve(survey.first_values.size());
    for (const NumberReading& reading : survey.first_values) {
      values.push_back(reading.value(column.notation.convention == question.answers[1]));
    }
    std::ranges::sort(values);
    column.origin = values.empty() ? 0 : values[values.size() / 2];
  }

 private:
  std::string answer(const Question& question, const TableColumn& column) const {
    const std::string& trained = column.notation.convention;
    const std::string own = question.shown();
    // One `date_order` serves all columns, so in training a column whose dates show the other order keeps that.
    const bool overrules_key = use_.has_target && question.key != "decimal" && !own.empty();
    if (!question.given.empty()) return overrules_key ? own : question.given;
    std::string shown = own.empty() ? question.elsewhere : own;
    if (!question.ambiguous) return shown.empty() ? trained : shown;
    if (question.is_shown_both_ways() && !is_of_format_1(use_.fitted)) refuse(question, column, *question.ambiguous);

    std::string alone = trained.empty() ? default_for(question, *question.ambiguous) : trained;
    // A row is predicted as it would be alone. So its neighbours may stop it, but never give it another value.
    if (!use_.has_target && !shown.empty() && !alone.empty() && shown != alone) {
      refuse(question, column, *question.ambiguous);
    }
    if (!shown.empty()) return shown;
    if (alone.empty()) refuse(question, column, *question.ambiguous);
    const bool is_surprising = column.type == ColumnType::date ||
                               (column.type == ColumnType::number &&
                                (question.ambiguous->text.find(',') != std::string::npos) != (alone == "comma"));
    if (!trained.empty() && is_surprising) {
      log::warning(question.ambiguous->place, ": column ", column.name, ": ", in_quotes(question.ambiguous->text),
                   " is read with ", question.key, ' ', trained, ", as the training data was; set ",
                   plan_.key(question.key), " to say otherwise");
    }
    return alone;
  }

  /// 1.234 has a decimal point, and between semicolons 1,234 has a decimal comma. Empty for any other.
  std::string default_for(const Question& question, const ExampleCell& cell) const {
    if (question.key != "decimal") return "";
    if (cell.text.find(',') == std::string::npos) return "point";
    return rows_.suggests_decimal_commas() ? "comma" : "";
  }

  [[noreturn]] void refuse(const Question& question, const TableColumn& column, const ExampleCell& cell) const {
    const std::string start = cat(cell.place, ": column ", column.name, ": ", in_quotes(cell.text), " could ");
    if (question.key != "decimal") {
      throw Error(ExitCode::bad_data, start, "start with the day or the month; set ", plan_.key("date_order"),
                  " to day_first or month_first");
    }
    const std::optional<Quantity> quantity = read_quantity(cell.text);
    const NumberReading plain = read_number(cell.text);
    const NumberReading number = quantity && !plain.is_number() ? quantity->number : plain;
    throw Error(ExitCode::bad_data, start, "be ", json_number(number.with_point), " or ",
                json_number(number.with_comma), "; set ", plan_.key("decimal"),
                " to point for the first, or to comma for the second");
  }

  const TablePlan& plan_;
  const std::vector<ColumnSurvey>& surveys_;
  const TableData& settings_;
  const TableUse& use_;
  const RowSource& rows_;
  std::string file_decimal_;
};

}  // namespace

void resolve_notation(TablePlan& plan, const std::vector<ColumnSurvey>& surveys, const TableData& settings,
                      const TableUse& use, const RowSource& rows) {
  const NotationResolver resolver(plan, surveys, settings, use, rows);
  for (TableColumn& column : plan.inputs) resolver.resolve(column);
  for (TableColumn& target : plan.targets) resolver.resolve(target);
  if (plan.weight) resolver.resolve(*plan.weight);
  if (plan.time) resolver.resolve(*plan.time);
}

}  // namespace trainctl
