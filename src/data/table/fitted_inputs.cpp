#include "data/table/fitted_inputs.h"

#include <algorithm>

#include "base/log.h"

namespace trainctl {

namespace {

std::size_t index_of_input(const RowSource& rows, const std::string& name, const NameIndex& trained_columns) {
  const std::optional<std::size_t> index = rows.find_column(name);
  if (!index) return TableColumn::absent;
  for (const std::size_t other : rows.namesakes(*index)) {
    if (trained_columns.find(rows.columns()[other])) continue;
    throw Error(ExitCode::bad_data, rows.path(), ": has more than one column ", name,
                ", which the model reads; rename the others");
  }
  return *index;
}

/// In JSON, each would be blank in the rows that have the other.
void refuse_two_spellings(const RowSource& rows, const DataInfo& fitted, const NameIndex& trained_columns) {
  for (const std::string& name : rows.columns()) {
    const std::optional<std::size_t> trained = trained_columns.find(name);
    if (!trained || !rows.omits_if_blank(name)) continue;
    const std::optional<std::size_t> used = rows.find_column(fitted.columns[*trained]);
    if (!used || rows.columns()[*used] == name) continue;
    throw Error(ExitCode::bad_data, rows.path(), ": has both ", in_quotes(rows.columns()[*used]), " and ",
                in_quotes(name), " for one of the model's columns; spell them alike");
  }
}

/// A key that JSON leaves out is blank, if training had such blanks and it cannot just be misspelt.
bool is_blank_if_left_out(const TableColumn& column, bool has_unknown_keys) {
  return column.had_blanks && !has_unknown_keys;
}

std::vector<std::string> unknown_keys_in_row(const RowSource& rows, const TablePlan& plan) {
  std::vector<std::string> keys;
  for (const std::size_t column : plan.unknown_columns) {
    const bool is_target = std::ranges::count(plan.targets, column, &TableColumn::index) > 0;
    if (!is_target && !rows.cells()[column].is_empty()) keys.push_back(rows.columns()[column]);
  }
  return keys;
}

}  // namespace

void find_fitted_inputs(const RowSource& rows, const DataInfo& fitted, TablePlan& plan) {
  const NameIndex trained_columns(fitted.columns);
  refuse_two_spellings(rows, fitted, trained_columns);
  for (std::size_t column = 0; column < rows.columns().size(); ++column) {
    if (!trained_columns.find(rows.columns()[column])) plan.unknown_columns.push_back(column);
  }
  std::vector<std::string> lacking;
  for (const Feature& feature : features_of(fitted)) {
    const bool had_blanks = feature.flags_blanks || std::ranges::count(feature.categories, "") > 0;
    plan.inputs.push_back({.name = feature.name,
                           .index = index_of_input(rows, feature.name, trained_columns),
                           .type = feature.type,
                           .part = feature.part,
                           .notation = feature.notation,
                           .origin = feature.origin,
                           .takes_infinities = feature.range.has_value(),
                           .is_named = feature.is_named,
                           .had_blanks = had_blanks});
    if (plan.inputs.back().index != TableColumn::absent || feature.part) continue;
    const bool is_blank =
        rows.omits_if_blank(feature.name) && is_blank_if_left_out(plan.inputs.back(), !plan.unknown_columns.empty());
    if (!is_blank) {
      lacking.push_back(feature.name);
    } else if (!plan.is_for_prediction) {
      log::warning(rows.path(), ": no row has the key ", feature.name, ", so the model gets a blank for it in each");
    }
  }
  for (const std::string& name : fitted.text.columns) {
    plan.texts.push_back({name, index_of_input(rows, name, trained_columns), ColumnType::category});
    if (plan.texts.back().index == TableColumn::absent) lacking.push_back(name);
  }
  if (lacking.empty()) return;
  throw Error(ExitCode::bad_data, rows.path(), ": has no column ", few_of(lacking),
              ", which the model reads; its columns are ", few_of(rows.columns(), 12));
}

void require_fitted_keys(const RowSource& rows, const TablePlan& plan) {
  if (!plan.is_for_prediction && plan.unknown_columns.empty()) return;
  for (const auto* columns : {&plan.inputs, &plan.texts}) {
    for (const TableColumn& column : *columns) {
      if (column.index == TableColumn::absent || column.part || !rows.lacks_key(column.index)) continue;
      const std::vector<std::string> unknown = unknown_keys_in_row(rows, plan);
      const auto similar = closest(column.name, unknown);
      // Labelled data comes from a program, which may well leave out its blanks and add keys of its own.
      const bool may_be_blank = unknown.empty() || (column.had_blanks && !similar);
      if (plan.is_for_prediction ? is_blank_if_left_out(column, !unknown.empty()) : may_be_blank) continue;
      throw Error(ExitCode::bad_data, rows.place(), ": has no key ", column.name, ", which the model reads; ",
                  similar ? cat("correct ", in_quotes(*similar)) : "check its spelling",
                  ", write null for a blank, or set ", plan.key("pad_rows"));
    }
  }
}

}  // namespace trainctl
