#pragma once

#include <optional>
#include <string>
#include <vector>

namespace trainctl {

struct Cell {
  std::string text;  ///< Empty for no value.
  std::optional<double> number;

  static Cell of(double value);
};

struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;

  /// Numbers come before text, and empty cells last, in either direction.
  void sort_by(std::size_t column, bool descending);

  /// Aligned, with numbers rounded. None of the three ends in a newline.
  std::string to_text() const;
  std::string to_csv() const;
  /// An array of objects.
  std::string to_json() const;
};

/// Text as one field of a CSV file. What a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_field(const std::string& given);

}  // namespace trainctl
