#pragma once

#include "core/layer.h"

namespace trainctl {

using LayerPass = std::function<Tensor(const Tensor& input, const Context& context)>;

/// Gradient checkpointing: runs `pass` without keeping anything but its input, and again for the backward pass.
/// `parameters` are all that it reads.
Tensor recomputed(const LayerPass& pass, const Tensor& input, const std::vector<Tensor>& parameters,
                  const Context& context);

}  // namespace trainctl
