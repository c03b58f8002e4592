#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

/// x times the normal distribution's cumulative function, or GPT-2's approximation of that by tanh.
Tensor gelu(const Tensor& input, bool by_tanh);
Tensor plain_gelu(const Tensor& input, bool by_tanh);

}  // namespace trainctl::kernels
