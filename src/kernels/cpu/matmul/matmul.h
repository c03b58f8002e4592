#pragma once

#include <cstdint>
#include <span>

namespace trainctl::kernels {

/// Floats in rows, or in columns.
struct MatrixView {
  const float* start = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  const float* at(std::int64_t row, std::int64_t column) const {
    return start + (row * row_stride) + (column * column_stride);
  }
};

/// `left` times `right`, plus `bias` unless it is null, then ReLU if asked. The result's rows are dense.
struct Matmul {
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  MatrixView left;
  MatrixView right;
  const float* bias = nullptr;
  bool relu = false;
  float* result = nullptr;
};

/// Computes them all in one parallel region. The results do not depend on how many there are. It is as fast as a
/// library while the operands stay in the cache, and spares its passes for the bias and ReLU, and its waiting.
void multiply_small(std::span<const Matmul> matmuls);

}  // namespace trainctl::kernels
