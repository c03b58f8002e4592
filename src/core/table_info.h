#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "config/codec.h"

namespace trainctl {

enum class ColumnType : std::uint8_t { number, date, category, ignore };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<ColumnType> = {"number", "date", "category", "ignore"};

/// How a table's column becomes inputs.
struct Feature {
  std::string name;
  ColumnType type = ColumnType::number;
  /// A number, or a date in days, becomes (value - mean) / stddev, and a blank becomes 0.
  double mean = 0;
  double stddev = 1;
  bool flags_blanks = false;  ///< Whether a second input follows, which is 1 for a blank.
  /// Each has an input, which is 1 for that category. The empty name stands for a blank.
  std::vector<std::string> categories;
  std::string notation;  ///< The training file's `decimal` or `date_order`; empty if it did not show one.

  std::int64_t width() const {
    return type == ColumnType::category ? std::ssize(categories) : 1 + static_cast<int>(flags_blanks);
  }
};

/// How a table's rows become samples.
struct TableInfo {
  std::vector<Feature> features;
};

}  // namespace trainctl
