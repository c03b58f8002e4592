#pragma once

#include "base/random.h"
#include "core/batch.h"

namespace trainctl::kernels {

/// Whether `dropout` can take these.
bool suits_dropout(const Tensor& input, const Tensor& residual);

/// The input times the `dropout_mask` of that key, plus `residual` if defined. No mask is kept: backward draws it
/// again.
Tensor dropout(const Tensor& input, const Tensor& residual, RandomKey key, double rate);
Tensor plain_dropout(const Tensor& input, RandomKey key, double rate);

}  // namespace trainctl::kernels
