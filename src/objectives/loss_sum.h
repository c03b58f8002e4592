#pragma once

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "core/autocast.h"
#include "core/device.h"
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

/// The same with the batch's sample weights, if it has any. The terms are in the order of its samples.
Tensor weighted_sum_of_loss(const Tensor& scores, const Batch& batch, const auto& compute) {
  const Tensor weights = batch.side_input(sample_weights);
  if (!weights.defined()) return sum_of_loss(scores, compute);
  const Tensor terms = widened(compute(at::Reduction::None));
  const NoAutocast exact;
  return terms.reshape({weights.size(0), -1}).sum(1).mul(to_device_of(weights, terms)).sum();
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
