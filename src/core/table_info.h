#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/codec.h"

namespace trainctl {

enum class ColumnType : std::uint8_t { number, date, category, ignore };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<ColumnType> = {"number", "date", "category", "ignore"};

enum class DatePart : std::uint8_t { weekday, hour, month };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<DatePart> = {"weekday", "hour", "month"};

/// How the training file writes a column's values. Later files are read by it.
struct Notation {
  std::string convention;          ///< Its `decimal` or `date_order`; empty if it did not show one.
  std::string unit;                ///< For dates that are written as numbers, a name from `date_units`.
  std::vector<std::string> words;  ///< Texts such as NA that are no blanks here.
  /// Spellings that differ only in case or a last full stop, and yet stay apart, the most frequent first.
  std::vector<std::string> spellings;
  bool keeps_case = false;  ///< Whether all do.
  bool drops_full_stop = false;
};

/// The least and the greatest value that training had.
struct ValueRange {
  double least = 0;
  double greatest = 0;

  /// Up to this far outside, a value is left as it is.
  double margin() const { return (greatest - least) / 2; }
  bool is_far(double value) const { return value > greatest + margin() || value < least - margin(); }

  /// Beyond the margin it bends smoothly, and never gets more than another margin away.
  double clipped(double value) const {
    if (!is_far(value)) return value;
    const double edge = value > greatest ? greatest + margin() : least - margin();
    return margin() > 0 ? edge + (margin() * std::tanh((value - edge) / margin())) : edge;
  }
};

/// How a table's column, or a part of its date, becomes inputs.
struct Feature {
  std::string name;
  ColumnType type = ColumnType::number;
  std::optional<DatePart> part;  ///< It is a category, named by its number.
  Notation notation;
  /// A number, or a date in days, is clipped and becomes (value - mean) / stddev. A blank becomes 0.
  double mean = 0;
  double stddev = 1;
  std::optional<ValueRange> range;
  double origin = 0;          ///< As in TableColumn.
  bool flags_blanks = false;  ///< Whether a second input follows, which is 1 for a blank.
  /// Each has an input, which is 1 for that category. The empty name stands for a blank.
  std::vector<std::string> categories;
  /// Whether a category is one number instead: 0 for a rare or new one, and otherwise 1 + its index.
  bool is_coded = false;
  /// Whether it is an input of its own: a category's code, or a number in its own units.
  bool is_named = false;

  /// In the row of features.
  std::int64_t width() const {
    if (is_named) return 0;
    if (type != ColumnType::category) return 1 + static_cast<int>(flags_blanks);
    return is_coded ? 1 : std::ssize(categories);
  }
};

/// Among inputs that go by name, the one that has all other columns.
inline constexpr std::string_view row_of_features = "(features)";

/// How a table's rows become samples.
struct TableInfo {
  std::vector<Feature> features;  ///< The parts of dates come last.
  std::vector<Notation> targets;  ///< One for each.
  /// A model from a checkpoint of format 1 was fitted with rows of totals and short rows, and with Parquet's rarer
  /// types as Arrow prints them. Its data is still read so.
  bool is_of_format_1 = false;

  std::int64_t width() const {
    std::int64_t sum = 0;
    for (const Feature& feature : features) sum += feature.width();
    return sum;
  }
};

}  // namespace trainctl
