#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace trainctl {

/// Counts in a square: a row for each true class or bin, and a column for each predicted one.
using ConfusionCounts = std::vector<std::int64_t>;

/// The counts take the square of this.
inline constexpr std::int64_t most_confusion_classes = 1000;

/// What an evaluation shows of where a model is wrong. Each part is empty unless it suits the targets.
struct Diagnostics {
  ConfusionCounts confusions;

  /// Of two classes: recall and precision, from the highest threshold to the lowest.
  std::vector<std::array<double, 2>> precision_recall;
  std::int64_t positive_class = 1;

  /// Of one number a sample: true against predicted values, in equal bins over a range in the batches' units.
  ConfusionCounts histogram;
  std::array<double, 2> range{};
};

}  // namespace trainctl
