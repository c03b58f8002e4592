#pragma once

#include <ATen/core/grad_mode.h>

#include "kernels/cpu/memory.h"

namespace trainctl::kernels {

/// Whether the tuned kernels round the large activations that they save for the backward pass to bfloat16, which halves
/// them. The forward pass keeps its bits, and gradients do not. It suits a run whose matmuls round more coarsely
/// anyway.
inline bool saves_bfloat = false;

/// `activation` has no gaps or overlaps.
inline Tensor as_saved(const Tensor& activation) {
  return saves_bfloat && at::GradMode::is_enabled() ? converted(activation, at::kBFloat16) : activation;
}

}  // namespace trainctl::kernels
