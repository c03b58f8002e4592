#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

/// `linear` under a GPU's autocast, where autograd would keep the weight's copy in the lower type until the backward
/// pass. This casts it again then.
Tensor recasting_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu);

}  // namespace trainctl::kernels
