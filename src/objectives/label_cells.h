#pragma once

#include "data/target_reader.h"

namespace trainctl {

/// The cells in which a table writes each row's labels.
class LabelCells {
 public:
  enum class Layout : std::uint8_t {
    columns,  ///< One for each label. The members of an object count too.
    list,     ///< The items of a list, as JSON and Parquet have them.
    text,     ///< One cell, with a delimiter or as Python prints a list.
  };

  /// `delimiter` is the recipe's. Without it, that is inferred from the rows.
  LabelCells(const TargetRequest& request, std::optional<std::string> delimiter);

  Layout layout() const { return layout_; }
  const std::vector<std::size_t>& columns() const { return columns_; }
  /// For `columns`: the label that each stands for.
  const std::vector<std::string>& names() const { return names_; }
  /// Empty if there is none.
  const std::string& delimiter() const { return delimiter_; }

  /// What the current row has. A blank among `columns` is an empty item. Nothing for a text such as NA.
  std::optional<std::vector<std::string>> items(const RowSource& row) const;

 private:
  void find_columns(const TargetRequest& request);
  std::string infer_delimiter(const TargetRequest& request) const;

  CellRules rules_;
  Layout layout_ = Layout::columns;
  std::vector<std::size_t> columns_;
  std::vector<std::string> names_;
  std::string delimiter_;
};

}  // namespace trainctl
