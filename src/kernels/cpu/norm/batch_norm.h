#pragma once

#include "core/batch.h"
#include "kernels/cpu/norm/norm_activation.h"

namespace trainctl::kernels {

struct BatchNormState {
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Batch norm over images, plus `residual` if defined, then the activation. Training updates the running statistics.
Tensor batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training,
                  NormActivation activation);
Tensor plain_batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training,
                        NormActivation activation);

/// The activation by itself.
Tensor activated(const Tensor& input, NormActivation activation);

}  // namespace trainctl::kernels
