#pragma once

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "core/autocast.h"
#include "kernels/cpu/loss/cross_entropy.h"

namespace trainctl {

/// The sum of the loss that `compute` gives for a reduction. A policy may have the loss computed in a lower type, which
/// cannot hold the sum.
Tensor sum_of_loss(const Tensor& scores, const auto& compute) {
  if (Autocast::type_on(scores.device().type()) == at::kFloat) return compute(at::Reduction::Sum);
  const Tensor terms = widened(compute(at::Reduction::None));
  const NoAutocast exact;
  return terms.sum();
}

/// Of [rows, classes]. `weights` has one for each class, or is undefined.
inline Tensor summed_cross_entropy(const Tensor& scores, const Tensor& targets, const Tensor& weights,
                                   double smoothing) {
  if (!weights.defined() && kernels::suits_cross_entropy(scores, targets)) {
    return kernels::summed_cross_entropy(scores, targets, smoothing);
  }
  return sum_of_loss(scores, [&](std::int64_t reduction) {
    return at::cross_entropy_loss(scores, targets, weights, reduction, ignored_target, smoothing);
  });
}

}  // namespace trainctl
