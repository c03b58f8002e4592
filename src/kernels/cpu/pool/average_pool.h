#pragma once

#include <cstdint>

#include "core/batch.h"

namespace trainctl::kernels {

/// Averages images down to `side` by `side`, over PyTorch's windows. The result is channels-last.
Tensor adaptive_avg_pool(const Tensor& input, std::int64_t side);
Tensor plain_adaptive_avg_pool(const Tensor& input, std::int64_t side);

}  // namespace trainctl::kernels
