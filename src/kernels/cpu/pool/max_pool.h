#pragma once

#include <algorithm>

#include "core/batch.h"
#include "kernels/cpu/elements.h"

namespace trainctl::kernels {

struct PoolWindow {
  std::int64_t side = 2;
  std::int64_t stride = 2;
  std::int64_t padding = 0;

  /// How often it fits along a side of that length.
  std::int64_t count(std::int64_t length) const { return ((length + (2 * padding) - side) / stride) + 1; }
  Range pixels(std::int64_t index, std::int64_t length) const {
    const std::int64_t first = (index * stride) - padding;
    return {std::max<std::int64_t>(first, 0), std::min(first + side, length)};
  }
};

/// The result is channels-last. As in PyTorch, the first of equal values takes the gradient, and a NaN wins.
Tensor max_pool(const Tensor& input, PoolWindow window);
Tensor plain_max_pool(const Tensor& input, PoolWindow window);

}  // namespace trainctl::kernels
