#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

struct BatchNormState {
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Batch norm over images, plus `residual` if defined, then ReLU if asked. Training updates the running statistics.
Tensor batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training, bool relu);
Tensor plain_batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training,
                        bool relu);

}  // namespace trainctl::kernels
