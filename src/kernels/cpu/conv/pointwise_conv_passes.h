#pragma once

#include <cstdint>

namespace trainctl::kernels::pointwise_conv {

/// Dense rows of float32: one for each pixel of images, or for each output of a weight.
struct Matrix {
  const float* start;
  std::int64_t rows;
  std::int64_t columns;
  bool is_transposed = false;

  Matrix transposed() const { return {start, rows, columns, !is_transposed}; }
  Matrix rows_of(std::int64_t begin, std::int64_t end) const {
    return {start + (begin * columns), end - begin, columns};
  }
};

/// Whether `correlate` can take these, and is faster than a matmul, which would use its packed panels too few times.
inline bool suits_correlation(const Matrix& narrow, const Matrix& wide) {
  return narrow.columns <= 32 && narrow.columns % 4 == 0 && wide.columns % 16 == 0;
}

/// Adds the transpose of `narrow` times `wide` to `sums`, on the calling thread. It reads both where they lie.
void correlate(const Matrix& narrow, const Matrix& wide, float* sums);

}  // namespace trainctl::kernels::pointwise_conv
