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

}  // namespace trainctl::kernels
