#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/elements.h"

/// A quantised row has its codes, padded to a multiple of 4 bytes, and then its float32 scales. An int8 row has one
/// scale. An nf4 row has one for each block, and two codes in a byte, the first in the low half.
namespace trainctl::kernels {

inline constexpr std::int64_t nf4_block = 64;

/// NormalFloat4, from QLoRA (Dettmers et al., 2023): quantiles of the normal distribution, scaled to [-1, 1].
inline constexpr std::array<float, 16> nf4_levels = {
    -1.0F,
    -0.6961928009986877F,
    -0.5250730514526367F,
    -0.39491748809814453F,
    -0.28444138169288635F,
    -0.18477343022823334F,
    -0.09105003625154495F,
    0.0F,
    0.07958029955625534F,
    0.16093020141124725F,
    0.24611230194568634F,
    0.33791524171829224F,
    0.44070982933044434F,
    0.5626170039176941F,
    0.7229568362236023F,
    1.0F,
};

constexpr std::int64_t int8_code_bytes(std::int64_t columns) { return round_up(columns, 4); }
constexpr std::int64_t nf4_code_bytes(std::int64_t columns) { return round_up(columns, 8) / 2; }

}  // namespace trainctl::kernels
