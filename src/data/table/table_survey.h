#pragma once

#include <unordered_set>

#include "io/tabular/cell_values.h"
#include "io/tabular/dates.h"
#include "io/tabular/row_source.h"

namespace trainctl {

/// What cells mean.
class CellRules {
 public:
  explicit CellRules(const std::vector<std::string>& missing);

  bool is_blank(const TableCell& cell) const;

  /// Whether it is what people write for no value among numbers, though it could be a category.
  static bool is_placeholder(const TableCell& cell);

  static NumberReading number(const TableCell& cell) {
    return cell.number ? NumberReading{*cell.number, *cell.number} : read_number(cell.text);
  }

  /// The same text for all spellings of a category: 1 and 1.0, or "New York" and " new york".
  static std::string category(const TableCell& cell);

 private:
  std::vector<std::string> missing_;
};

/// A cell to quote in a message.
struct Witness {
  std::string place;
  std::string text;
};

/// What a column holds, apart from blanks.
struct ColumnSurvey {
  static constexpr std::size_t most_tracked = 5000;

  std::int64_t rows = 0;  ///< Blanks too.
  std::size_t text_bytes = 0;
  std::int64_t numbers = 0;
  std::int64_t dates = 0;
  std::int64_t texts = 0;
  std::int64_t texts_after_digits = 0;  ///< Those of the texts that start with one and end without.
  std::int64_t placeholders = 0;
  bool has_fractions = false;
  bool has_leading_zeros = false;

  /// Numbers that can be read with only one of the two decimal marks.
  std::int64_t need_point = 0;
  std::int64_t need_comma = 0;
  std::optional<Witness> first_ambiguous;
  std::optional<Witness> first_text;
  /// The same for dates, and the order of day and month.
  std::int64_t need_day_first = 0;
  std::int64_t need_month_first = 0;
  std::optional<Witness> first_ambiguous_date;
  std::vector<NumberReading> first_values;  ///< Of dates: day first, and month first.

  /// Hashes of the values, until there are `most_tracked`, and how many cells it took to find them.
  std::unordered_set<std::size_t> distinct;
  std::int64_t tracked = 0;

  std::int64_t values() const { return numbers + dates + texts; }
  /// Such as postcodes.
  bool holds_padded_codes() const { return has_leading_zeros && !has_fractions; }
};

/// Reads all the rows, except those whose `target` is blank, and rewinds.
std::vector<ColumnSurvey> survey_table(RowSource& rows, const CellRules& rules, std::optional<std::size_t> target);

}  // namespace trainctl
