#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "config/codec.h"

namespace trainctl {

/// Which end of a metric is the good one.
enum class Direction : std::uint8_t { min, max };

template <>
inline constexpr std::array<std::string_view, 2> enum_names<Direction> = {"min", "max"};

/// The metric that a run is judged by.
struct Goal {
  std::string metric;
  Direction direction = Direction::max;
};

/// Whether `value` beats `best` by more than `margin`. Any number beats NaN, and NaN beats nothing.
bool improves(Direction direction, double value, double best, double margin = 0);

/// The one of `known` that `name` stands for: itself, or an ending such as `Accuracy`, where evaluation comes before
/// training. Throws BadValue if there is none, or more than one.
std::string find_metric(std::string_view name, const std::vector<std::string>& known);

}  // namespace trainctl
