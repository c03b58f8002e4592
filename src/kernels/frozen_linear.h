#pragma once

#include "core/batch.h"

/// Weights that are not trained may be kept in fewer bits. The tensor's type tells the format. bfloat16 and float16 are
/// plain matrices. `int8_rows` and `nf4_rows` are [outputs, bytes]: each row holds its values and its own scales, so
/// any range of rows is such a matrix too.
namespace trainctl::kernels {

inline constexpr at::ScalarType int8_rows = at::kChar;
inline constexpr at::ScalarType nf4_rows = at::kByte;

inline bool is_quantized(at::ScalarType format) { return format == int8_rows || format == nf4_rows; }

std::int64_t quantized_row_bytes(at::ScalarType format, std::int64_t columns);
/// Of a contiguous float32 matrix on the host.
Tensor quantize(const Tensor& matrix, at::ScalarType format);
/// As float32, on any device.
Tensor dequantize(const Tensor& rows, std::int64_t columns);

/// As `linear`, for a weight in one of the four formats. One of 16 bits may be a transposed view. No copy of the whole
/// weight is made, or kept for the backward pass.
Tensor frozen_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu);
Tensor plain_frozen_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu);

}  // namespace trainctl::kernels
