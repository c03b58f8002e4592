#pragma once

#include "core/table_info.h"
#include "io/tabular/cell_values.h"
#include "io/tabular/row_source.h"

namespace trainctl {

/// What cells mean.
class CellRules {
 public:
  explicit CellRules(const std::vector<std::string>& missing);

  bool is_blank(const TableCell& cell) const;
  bool is_blank(const TableCell& cell, const Notation& notation) const;

  /// Whether it is what people write for no value among numbers, though it could be a category.
  static bool is_placeholder(const TableCell& cell);

  static NumberReading number(const TableCell& cell) {
    if (cell.type == TableCell::Type::date) return {};
    return cell.number ? NumberReading{*cell.number, *cell.number} : read_number(cell.text);
  }

  static std::optional<Instant> date(const TableCell& cell, DateOrder order);

  /// The same text for all spellings of a category: 1 and 1.0, or "New York" and " new york".
  static std::string category(const TableCell& cell, const Notation& notation = {});

 private:
  std::vector<std::string> missing_;
};

/// `folded`, and without a full stop after its last letter.
std::string word_of(std::string_view text);

/// Whether a number is written with a leading zero, as postcodes are.
bool is_padded(std::string_view number);

}  // namespace trainctl
