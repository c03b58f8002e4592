#pragma once

#include <ATen/ops/from_blob.h>
#include <ATen/ops/maximum.h>

#include <vector>

#include "core/batch.h"
#include "core/device.h"

namespace trainctl {

/// The loss whose minimum is a quantile, for [samples, quantiles] against [samples, 1].
inline Tensor pinball_terms(const Tensor& predicted, const Tensor& targets, std::vector<double> quantiles) {
  const Tensor errors = targets.sub(predicted);
  const Tensor levels = at::from_blob(quantiles.data(), {std::ssize(quantiles)}, at::kDouble).clone();
  const Tensor under = errors.mul(to_device_of(levels.to(errors.scalar_type()), errors));
  return at::maximum(under, under.sub(errors));
}

}  // namespace trainctl
