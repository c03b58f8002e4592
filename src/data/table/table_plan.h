#pragma once

#include "data/table/table.h"
#include "data/table/table_survey.h"

namespace trainctl {

/// How one of a file's columns is read.
struct TableColumn {
  std::string name;  ///< As the model knows it.
  std::size_t index = 0;
  ColumnType type = ColumnType::number;
  bool prefers_comma = false;
  DateOrder date_order = DateOrder::day_first;
  /// A typical value. Differences from it are stored, so that float32 keeps the digits of times and the like.
  double origin = 0;
  std::string notation;  ///< As in Feature. Until it is settled, it is the training file's.
};

struct TablePlan {
  CellRules rules;
  Blanks blanks = Blanks::fill;
  std::vector<std::string> columns;
  std::vector<TableColumn> inputs;
  std::vector<TableColumn> texts;
  std::optional<TableColumn> target;
  std::optional<std::size_t> id;
  std::optional<std::size_t> group;                           ///< For `val_group`.
  std::optional<TableColumn> time;                            ///< For `val_time`.
  std::vector<std::pair<std::string, std::string>> left_out;  ///< Columns that were found to be of no use, and why.
};

/// What a table is read for.
struct TableUse {
  const DataInfo* fitted = nullptr;  ///< Decides the inputs, if it is given.
  bool fits_target = true;
  bool has_target = true;  ///< False for predictions, for which no row is dropped.
  SplitSettings split;
  ModelNeeds needs;
};

/// None for labelled text.
std::span<const Feature> features_of(const DataInfo& info);

/// Surveys the file, and decides what each column is.
TablePlan plan_table(RowSource& rows, const TableData& settings, const TableUse& use);

}  // namespace trainctl
