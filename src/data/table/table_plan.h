#pragma once

#include "data/table/table.h"
#include "data/table/table_survey.h"

namespace trainctl {

/// How one of a file's columns is read.
struct TableColumn {
  /// The `index` of one that the file leaves out for being blank.
  static constexpr std::size_t absent = std::numeric_limits<std::size_t>::max();

  std::string name;  ///< As the model knows it.
  std::size_t index = 0;
  ColumnType type = ColumnType::number;
  std::optional<DatePart> part;
  Notation notation;  ///< Until it is settled, it is the training file's.
  /// A typical value. Differences from it are stored, so that float32 keeps the digits of times and the like.
  std::optional<double> origin;
  bool takes_infinities = false;
  bool is_named = false;    ///< As in Feature.
  bool had_blanks = false;  ///< In training.
  /// For a target that an objective reads. The column is then a category, whose keys come from this.
  std::shared_ptr<const TargetReader> reader;
  TargetTransform transform = TargetTransform::identity;  ///< Of a target that is still to be fitted.

  bool prefers_comma() const { return notation.convention == "comma"; }
  DateOrder date_order() const {
    return notation.convention == "month_first" ? DateOrder::month_first : DateOrder::day_first;
  }
  const TableCell& cell_in(const RowSource& rows) const {
    static constexpr TableCell blank;
    return index == absent ? blank : rows.cells()[index];
  }
};

struct TablePlan {
  CellRules rules;
  Blanks blanks = Blanks::fill;
  std::vector<std::string> columns;
  std::vector<TableColumn> inputs;  ///< The parts of dates come last.
  std::vector<TableColumn> texts;
  std::size_t required_texts = 0;  ///< A row is left out if one of its first so many texts is blank.
  /// The inputs of a model that takes columns by name, in its order. Otherwise empty.
  std::vector<std::string> input_names;
  std::vector<TableColumn> targets;
  bool has_named_targets = false;
  std::optional<TableColumn> weight;
  std::optional<std::size_t> id;
  std::optional<TableColumn> group;                           ///< For `val_group`.
  std::optional<TableColumn> time;                            ///< For `val_time`.
  std::vector<std::pair<std::string, std::string>> left_out;  ///< Columns that were found to be of no use, and why.
  std::vector<std::int64_t> skipped_rows;                     ///< As in SurveyScope.
  std::vector<std::size_t> unknown_columns;                   ///< Those that the training file did not have.
  bool pads_rows = false;
  bool is_for_prediction = false;
  bool guesses_spellings = false;  ///< Of the classes.

  /// What `val_group` and `val_time` could name: ids that repeat, the finest first, and a time that the rows follow.
  std::vector<std::string> repeated_ids;
  std::optional<std::string> ordering_time;

  /// `predict` takes the keys as options.
  std::string key(std::string_view name) const { return cat(is_for_prediction ? "--" : "", name); }
};

/// What a table is read for.
struct TableUse {
  const DataInfo* fitted = nullptr;  ///< Decides the inputs, if it is given.
  bool fits_target = true;
  bool has_target = true;         ///< False for predictions, for which no row is dropped.
  bool has_target_column = true;  ///< False for pairs of texts, each of which is the other's target.
  SplitSettings split;
  ModelNeeds needs;
};

/// None for labelled text.
std::span<const Feature> features_of(const DataInfo& info);
bool is_of_format_1(const DataInfo* fitted);

/// Whether the column is one of these, or holds an item of one that is a list.
bool is_part_of_target(const RowSource& rows, std::size_t column, const std::vector<std::string>& targets);

/// Surveys the file, and decides what each column is.
TablePlan plan_table(RowSource& rows, const TableData& settings, const TableUse& use);

}  // namespace trainctl
