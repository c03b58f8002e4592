#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

/// Both are float32 [positions, 1, rotated channels], or have the samples before that. Their second half repeats the
/// first, except that the sines of the first half are negated.
struct RopeTables {
  Tensor cosines;
  Tensor sines;
};

/// Rotary position embedding of [samples, positions, heads x width], or of [rows, heads x width]. It rotates the first
/// channels of each head, where a channel of their first half pairs with its like in the second.
Tensor rope(const Tensor& input, std::int64_t head_width, const RopeTables& tables);
Tensor plain_rope(const Tensor& input, std::int64_t head_width, const RopeTables& tables);

}  // namespace trainctl::kernels
