#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

/// Whether `summed_cross_entropy` can take these [rows, classes] and a class, or `ignored_target`, for each row.
bool suits_cross_entropy(const Tensor& scores, const Tensor& targets);

/// As float32. `smoothing` is the share of each target that is spread over all the classes. Its twin is LibTorch's
/// `cross_entropy_loss`.
Tensor summed_cross_entropy(const Tensor& scores, const Tensor& targets, double smoothing);

}  // namespace trainctl::kernels
