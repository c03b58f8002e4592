#pragma once

#include <vector>

#include "core/layer.h"

namespace trainctl {

/// Rotary position embedding (Su and others, 2021). Channel i of a head pairs with channel i + width / 2, as in Hugging
/// Face's Llama. `input` is [samples, positions, heads x width], or [rows, heads x width] for the rows that DropPadding
/// leaves. With fewer frequencies than pairs, only a head's first channels are rotated. `attention_factor` multiplies
/// those.
Tensor apply_rope(const Tensor& input, std::int64_t head_width, const std::vector<float>& frequencies,
                  double attention_factor, const Context& context);

}  // namespace trainctl
