#pragma once

#include <ATen/core/Reduction.h>

#include "core/autocast.h"

namespace trainctl {

/// The sum of the loss that `compute` gives for a reduction. A policy may have the loss computed in a lower type, which
/// cannot hold the sum.
Tensor sum_of_loss(const Tensor& scores, const auto& compute) {
  if (Autocast::type_on(scores.device().type()) == at::kFloat) return compute(at::Reduction::Sum);
  const Tensor terms = widened(compute(at::Reduction::None));
  const NoAutocast exact;
  return terms.sum();
}

}  // namespace trainctl
