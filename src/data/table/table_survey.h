#pragma once

#include <map>
#include <unordered_map>

#include "data/table/cell_rules.h"

namespace trainctl {

/// A cell to quote in a message.
struct ExampleCell {
  std::string place;
  std::string text;
};

/// How a column's values move from row to row, and which parts of the calendar its dates cover.
struct SeriesStats {
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();
  double last = std::nan("");
  std::int64_t rises = 0;
  std::int64_t falls = 0;
  // A bit for each that occurs.
  std::uint32_t weekdays = 0;
  std::uint32_t hours = 0;
  std::uint32_t months = 0;
  bool has_days_within_months = false;  ///< Other than their first and last.

  void add(double value);
  void add(const Instant& date);
};

/// A text as it is written.
struct Spelling {
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name
  };

  std::int64_t count = 0;
  std::uint64_t key = 0;  ///< In `counts`.
  bool is_quantity = false;
};

/// What a column holds, apart from blanks.
struct ColumnSurvey {
  static constexpr std::size_t most_tracked = 5000;

  std::int64_t rows = 0;  ///< Blanks too.
  std::size_t text_bytes = 0;
  std::int64_t numbers = 0;
  std::int64_t dates = 0;
  std::int64_t texts = 0;
  std::int64_t placeholders = 0;
  std::int64_t infinities = 0;
  std::int64_t durations = 0;  ///< Among the numbers.
  bool has_fractions = false;
  bool has_leading_zeros = false;

  std::int64_t quantities = 0;  ///< Among the texts: numbers with a unit.
  bool has_spaced_units = false;
  std::vector<std::pair<std::string, ExampleCell>> units;  ///< The first few.
  std::vector<std::pair<std::string, ExampleCell>> currencies;
  std::optional<ExampleCell> first_short_duration;  ///< Such as 42:02.
  std::optional<ExampleCell> first_full_duration;
  std::optional<ExampleCell> first_bare_number;  ///< Other than 0.
  std::optional<ExampleCell> first_word;         ///< A text that is no quantity.

  /// Numbers that can be read with only one of the two decimal marks.
  std::int64_t need_point = 0;
  std::int64_t need_comma = 0;
  std::optional<ExampleCell> first_ambiguous;
  std::optional<ExampleCell> first_text;
  /// The same for dates, and the order of day and month.
  std::int64_t need_day_first = 0;
  std::int64_t need_month_first = 0;
  std::optional<ExampleCell> first_ambiguous_date;
  std::vector<NumberReading> first_values;  ///< Of dates: day first, and month first.
  std::array<SeriesStats, 2> series_stats;  ///< For each DateOrder. Numbers have the first.

  /// How often each of the first values occurs, by a number's bits or a text's hash, and the sum of that.
  std::unordered_map<std::uint64_t, std::int64_t> counts;
  std::int64_t tracked = 0;
  /// The same for short texts as they are written, and for the spellings of NA, which are taken for blanks so far.
  std::unordered_map<std::string, Spelling, Spelling::Hash, std::equal_to<>> spellings;
  std::map<std::string, std::int64_t> spellings_of_na;

  std::int64_t values() const { return numbers + dates + texts; }
  /// Such as postcodes.
  bool holds_padded_codes() const { return has_leading_zeros && !has_fractions; }
};

struct SurveyScope {
  std::optional<std::size_t> target;  ///< Rows in which it is blank are left out.
  Notation target_notation;
  std::vector<std::int64_t> skipped_rows;  ///< Sorted, and from 0.
};

class TotalRows;

/// Reads the rows, and rewinds. `totals`, if given, is shown every one.
std::vector<ColumnSurvey> survey_table(RowSource& rows, const CellRules& rules, const SurveyScope& scope,
                                       TotalRows* totals = nullptr);

}  // namespace trainctl
