#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

enum class Gate : std::uint8_t {
  normal,          ///< The normal distribution's cumulative function, which gives GELU.
  normal_by_tanh,  ///< GPT-2's approximation of that.
  sigmoid,         ///< Gives SiLU.
};

/// x times the gate of x.
Tensor gated(const Tensor& input, Gate gate);
Tensor plain_gated(const Tensor& input, Gate gate);

/// A gated linear unit (SwiGLU, GeGLU): `gated(inputs[0])` times `inputs[1]`, to the bit. A lone input is split into
/// the halves of its last dimension. Only the inputs are kept for the backward pass.
Tensor glu(const Tensors& inputs, Gate gate);
Tensor plain_glu(const Tensors& inputs, Gate gate);

/// The two factors that `inputs` stand for.
Tensors glu_operands(const Tensors& inputs);

}  // namespace trainctl::kernels
