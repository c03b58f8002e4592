#pragma once

#include <array>
#include <span>

#include "core/optimizer.h"
#include "kernels/update_rule.h"

namespace trainctl::kernels {

/// One parameter's step. The tensors are contiguous and of one shape.
struct Update {
  Tensor weights;
  Tensor grad;
  Tensors slots;
  UpdateRule rule;
};

/// A stretch of one parameter. A slot that the rule does not have is null.
struct Stretch {
  std::int64_t length;
  float* weights;
  const float* grad;
  std::array<float*, 3> slots;
  float grad_scale;
};

/// Applies every update in one pass.
void apply_updates(std::span<const Update> updates, const StepGate& gate);
/// The same through LibTorch's fused optimizers, which is what a GPU runs.
void apply_library_updates(std::span<const Update> updates, const StepGate& gate);
void plain_apply_updates(std::span<const Update> updates, const StepGate& gate);

/// The L2 norm of all the tensors together, as a double on their device.
Tensor total_norm(std::span<const Tensor> tensors);
Tensor library_total_norm(std::span<const Tensor> tensors);
Tensor plain_total_norm(std::span<const Tensor> tensors);

}  // namespace trainctl::kernels
