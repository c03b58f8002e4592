#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

/// A frozen linear layer with a low-rank adapter, whose change to the weight is `scale` times `up` times `down`.
struct LoraOperands {
  Tensor input;
  Tensor weight;  ///< In float32, or in any format of `frozen_linear`.
  Tensor bias;
  Tensor down;
  Tensor up;
  double scale = 1;
};

bool suits_lora_linear(const LoraOperands& operands);

/// The adapter's share of the output, and of the input's gradient, is added inside the weight's product.
Tensor lora_linear(const LoraOperands& operands);

}  // namespace trainctl::kernels
