#pragma once

#include <algorithm>
#include <cmath>

#include "core/table_info.h"

namespace trainctl {

/// Of values whose offset has been taken off, so that their squares keep their digits.
struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double infinities = 0;
  ValueRange range;

  void add(double value) {
    if (std::isinf(value)) {
      ++infinities;
      return;
    }
    range = count == 0 ? ValueRange{value, value}
                       : ValueRange{std::min(range.least, value), std::max(range.greatest, value)};
    ++count;
    sum += value;
    squares += value * value;
  }
  double mean() const { return count > 0 ? sum / count : 0; }

  /// 1 for a constant.
  double stddev() const {
    const double variance = count > 0 ? (squares / count) - (mean() * mean()) : 0;
    return variance > std::max(1e-12 * mean() * mean(), 1e-70) ? std::sqrt(variance) : 1;
  }
};

}  // namespace trainctl
