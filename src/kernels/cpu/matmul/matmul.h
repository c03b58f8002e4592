#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "kernels/quantized_layout.h"

/// Matrix products. They work on words of 32 bits, which are passed around as floats. A word is a float32, except in a
/// product with int8, where it is two int16 that are neighbours in depth.
namespace trainctl::kernels {

/// Words in rows, or in columns.
struct MatrixView {
  const float* start = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  const float* at(std::int64_t row, std::int64_t column) const {
    return start + (row * row_stride) + (column * column_stride);
  }
};

enum class MatrixFormat : std::uint8_t { float32, bfloat16, float16, int8, nf4 };

/// A right operand. Its sizes are those of the matrix in memory, whose rows are dense.
struct StoredMatrix {
  const std::uint8_t* start = nullptr;
  MatrixFormat format = MatrixFormat::float32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;  ///< In bytes.
  bool is_transposed = false;   ///< Then the operand is the transpose of that matrix.
  bool rounds_to_bfloat = false;

  const std::uint8_t* row(std::int64_t index) const { return start + (index * row_stride); }
  float int8_scale(std::int64_t index) const {
    float scale = 0;
    std::memcpy(&scale, row(index) + int8_code_bytes(columns), sizeof scale);
    return scale;
  }
};

/// A second product, in float32 and of little depth, that is added while the sums are in registers.
struct LowRankTerm {
  std::int64_t rank = 0;
  MatrixView left;
  MatrixView right;
};

/// `left` times `right`, plus `bias` unless it is null, plus `low_rank`, then ReLU if asked. The result's rows are
/// dense.
struct Matmul {
  std::int64_t rows = 0;
  std::int64_t depth = 0;  ///< In words.
  std::int64_t columns = 0;
  MatrixView left;
  const float* left_scales = nullptr;  ///< For int8, as [groups, rows].
  StoredMatrix right;
  const float* bias = nullptr;
  LowRankTerm low_rank;
  bool relu = false;
  float* result = nullptr;

  /// So many words are summed at a time, and then added to the result. The groups are of about equal depth.
  std::int64_t group_depth() const {
    // 512 products of an int16 and an int8 cannot overflow an int32.
    const std::int64_t most = right.format == MatrixFormat::int8 ? 256 : 384;
    return round_up(ceil_div(depth, ceil_div(depth, most)), floats_in_a_line);
  }
};

/// Up to so many rows, the time goes into reading the right operand.
inline constexpr std::int64_t few_rows = 8;

/// Computes them all in one parallel region. No result depends on the number of threads, and no size may be 0. Inside
/// another parallel region, it runs on the caller's thread.
void multiply(std::span<const Matmul> matmuls);

}  // namespace trainctl::kernels
