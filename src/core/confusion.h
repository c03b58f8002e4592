#pragma once

#include <cstdint>
#include <vector>

namespace trainctl {

/// How often each class was taken for each: a row for the true class, and a column for the predicted one.
using ConfusionCounts = std::vector<std::int64_t>;

/// The counts take the square of this.
inline constexpr std::int64_t most_confusion_classes = 1000;

}  // namespace trainctl
