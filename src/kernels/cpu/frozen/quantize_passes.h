#pragma once

#include <cstdint>

#include "kernels/cpu/elements.h"

/// Values that share a scale with NaN or an infinity get the scale NaN, so that every product with them shows it.
namespace trainctl::kernels::frozen {

// Each writes one whole row of its format.
void quantize_int8(const float* values, std::int64_t count, std::uint8_t* row);
void quantize_nf4(const float* values, std::int64_t count, std::uint8_t* row);

/// Rounds the values, each times its factor unless those are null, to multiples of the scale that it returns. It fills
/// the last vector of codes with zeros.
float quantize_int16(Elements values, const float* factors, std::int64_t count, std::int16_t* codes);

}  // namespace trainctl::kernels::frozen
