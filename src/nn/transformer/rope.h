#pragma once

#include <vector>

#include "core/layer.h"

namespace trainctl {

/// Rotary position embedding (Su and others, 2021). Channel i pairs with channel i + width / 2, as in Hugging Face's
/// Llama. `heads` is [samples, positions, heads, width], or [rows, heads, width] for the rows that DropPadding leaves.
/// With fewer frequencies than pairs, only a head's first channels are rotated. `attention_factor` multiplies those.
Tensor apply_rope(const Tensor& heads, const std::vector<float>& frequencies, double attention_factor,
                  const Context& context);

}  // namespace trainctl
