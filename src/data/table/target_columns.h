#pragma once

#include "data/table/table_plan.h"

namespace trainctl {

/// Finds the columns that are a table's targets, and decides what each holds.
class TargetColumns {
 public:
  /// It fills in the plan's `targets`.
  TargetColumns(RowSource& rows, const TableData& settings, const TableUse& use, TablePlan& plan);

  /// All the columns that they are read from.
  const std::vector<std::size_t>& indices() const { return indices_; }

  /// Once the file is surveyed.
  void resolve(const std::vector<ColumnSurvey>& surveys);

 private:
  std::vector<std::string> named_columns(std::vector<std::string> names) const;
  std::shared_ptr<const TargetReader> reader_for(const std::vector<std::string>& names,
                                                 const TargetReaderFactory& factory) const;
  void add(const std::vector<std::string>& names, std::shared_ptr<const TargetReader> reader);
  ColumnType new_type(const TableColumn& target, const ColumnSurvey& column) const;
  void resolve_new(TableColumn& target, const ColumnSurvey& column) const;
  void check_transforms() const;
  /// Null while they are still to be fitted.
  const TargetInfo* fitted(std::size_t part) const;

  RowSource& rows_;
  const TableData& settings_;
  const TableUse& use_;
  TablePlan& plan_;
  std::vector<std::size_t> indices_;
};

}  // namespace trainctl
