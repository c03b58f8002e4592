#pragma once

#include <ATen/ops/_foreach_add.h>

#include <algorithm>

#include "core/layer.h"

// Counters such as batch norm's `num_batches_tracked`. On a GPU all of a forward pass's go up in one launch.

namespace trainctl {

inline Tensors& pending_counters(const Context& context) { return (*context.memo)["pending counters"]; }

inline void increment(const Tensor& counter, const Context& context) {
  const auto is_this_one = [&](const Tensor& other) { return other.is_same(counter); };
  if (counter.is_cpu() || std::ranges::any_of(pending_counters(context), is_this_one)) {
    counter.add_(1);
  } else {
    pending_counters(context).push_back(counter);
  }
}

inline void finish_increments(const Context& context) {
  if (context.device.is_cpu()) return;
  if (const Tensors counters = std::exchange(pending_counters(context), {}); !counters.empty()) {
    at::_foreach_add_(counters, 1);
  }
}

}  // namespace trainctl
