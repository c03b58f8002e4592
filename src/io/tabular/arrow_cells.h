#pragma once

#include <arrow/type_fwd.h>

#include <deque>
#include <functional>

#include "io/tabular/row_source.h"

namespace trainctl {

/// Arrow's values as cells. A string keeps its outer spaces.
class ArrowCells {
 public:
  explicit ArrowCells(bool prints_rare_types) : prints_rare_types_(prints_rare_types) {}

  /// Whether a column of this type becomes several, as a list, a map or a struct does.
  bool is_nested(const arrow::DataType& type) const;

  /// For a type that is not nested. Throws BadValue for one that has no meaning in a table.
  TableCell cell_of(const arrow::Array& array, std::int64_t row);

  /// Calls `take` for each plain value within a nested one, while `name` is its dotted name.
  void flatten(const arrow::Array& array, std::int64_t row, std::string& name,
               const std::function<void(const TableCell&)>& take);

  /// A nested value as JSON. A struct's null fields are left out, since Arrow gives each row the fields of all.
  TableCell nested_cell(const arrow::Array& array, std::int64_t row);

  /// Ends the life of the cells so far.
  void clear() { texts_.clear(); }

 private:
  void write_json(const arrow::Array& array, std::int64_t row, std::string& out);
  std::string plain_json(const arrow::Array& array, std::int64_t row);
  TableCell rare_cell(const arrow::Array& array, std::int64_t row);
  TableCell integer(auto value);
  TableCell bytes(std::string_view value);
  TableCell text(std::string value) { return {texts_.emplace_back(std::move(value))}; }

  bool prints_rare_types_;
  std::deque<std::string> texts_;
};

}  // namespace trainctl
