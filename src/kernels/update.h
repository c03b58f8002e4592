#pragma once

#include <span>

#include "core/batch.h"
#include "kernels/update_rule.h"

namespace trainctl::kernels {

/// One parameter's step. The tensors are contiguous and of one shape.
struct Update {
  Tensor weights;
  Tensor grad;
  Tensors slots;
  UpdateRule rule;
};

/// Applies every update in one pass, with the gradients multiplied by `grad_scale`.
void apply_updates(std::span<const Update> updates, double grad_scale);
void plain_apply_updates(std::span<const Update> updates, double grad_scale);

/// The L2 norm of all the tensors together.
double total_norm(std::span<const Tensor> tensors);
double plain_total_norm(std::span<const Tensor> tensors);

}  // namespace trainctl::kernels
