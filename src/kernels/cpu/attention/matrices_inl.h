// Attention's small float32 matrices. It is compiled once for each instruction set, hence the odd guard.
#if defined(TRAINCTL_ATTENTION_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_ATTENTION_MATRICES_INL_H
#undef TRAINCTL_ATTENTION_MATRICES_INL_H
#else
#define TRAINCTL_ATTENTION_MATRICES_INL_H
#endif

#include <hwy/cache_control.h>

#include <algorithm>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::attention_passes::HWY_NAMESPACE {

using namespace vectors::HWY_NAMESPACE;

struct Matrix {
  float* start;
  int64_t row_stride;
  int64_t column_stride = 1;

  float* at(int64_t row, int64_t column = 0) const { return start + (row * row_stride) + (column * column_stride); }
  Matrix from(int64_t row, int64_t column = 0) const { return {at(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {start, column_stride, row_stride}; }
};

/// c = a b, or c += a b. The rows of `b` and `c` are dense, and whole vectors long.
struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool adds = false;
};

template <int Rows, int Width>
HWY_INLINE void multiply_tile(const Product& product, int64_t first_row, int64_t first_column) {
  const Matrix c = product.c.from(first_row, first_column);
  Accumulators<Rows, Width> tile;
  const float* numbers = product.a.at(first_row);
  const float* row_of_b = product.b.start + first_column;
  HWY_UNROLL(2)
  for (int64_t i = 0; i < product.depth; ++i) {
    tile.add(numbers, product.a.row_stride, row_of_b, lanes);
    numbers += product.a.column_stride;
    row_of_b += product.b.row_stride;
  }
  if (product.adds) {
    tile.for_each([&](Vector& sum, int64_t row, int64_t column)
                      HWY_ATTR { sum = hn::Add(sum, hn::LoadU(singles, c.at(row) + (column * lanes))); });
  }
  tile.for_each([&](Vector& sum, int64_t row, int64_t column)
                    HWY_ATTR { hn::StoreU(sum, singles, c.at(row) + (column * lanes)); });
}

/// The rows of `range`, which are a whole number of tiles of `height`.
template <int Rows>
HWY_NOINLINE void multiply_rows(const Product& given, Range range, int64_t height) {
  if constexpr (Rows > 1) {
    if (height < Rows) return multiply_rows<Rows - 1>(given, range, height);
  }
  const Product product = given;  // A store of vectors might change the original, for all that the compiler knows.
  for (int64_t row = range.begin; row < range.end; row += Rows) {
    for_columns(product.columns,
                [&](auto width, int64_t column) HWY_ATTR { multiply_tile<Rows, width>(product, row, column); });
  }
}

/// Tiles differ in height by one row at most, since a low one would wait for its own sums. The depth is cut so that a
/// block of `b` stays in the first-level cache.
HWY_NOINLINE inline void multiply(const Product& whole) {
  constexpr int tallest = has_32_registers ? 8 : 6;
  constexpr int64_t floats_in_a_block = 4096;
  const int64_t tiles = ceil_div(whole.rows, tallest);
  const int64_t height = ceil_div(whole.rows, tiles);
  const int64_t in_full_tiles = (whole.rows - (tiles * (height - 1))) * height;
  const int64_t step = ceil_div(whole.depth, ceil_div(whole.depth * whole.columns, floats_in_a_block));
  Product block = whole;
  for (int64_t first = 0; first < whole.depth; first += step) {
    block.a = whole.a.from(0, first);
    block.b = whole.b.from(first);
    block.depth = std::min(step, whole.depth - first);
    multiply_rows<tallest>(block, {0, in_full_tiles}, height);
    if (in_full_tiles < whole.rows) multiply_rows<tallest>(block, {in_full_tiles, whole.rows}, height - 1);
    block.adds = true;
  }
}

/// Both sizes are whole vectors, and the rows of both matrices are dense.
HWY_NOINLINE inline void transpose_into(Matrix from, int64_t rows, int64_t columns, Matrix to) {
  for (int64_t row = 0; row < rows; row += lanes) {
    for (int64_t column = 0; column < columns; column += lanes) {
      Line<lanes> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) square[i] = hn::LoadU(singles, from.at(row + i) + column);
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) hn::StoreU(square[i], singles, to.at(column + i) + row);
    }
  }
}

HWY_INLINE void prefetch_row(Elements row, int64_t width) {
  const int64_t in_a_line = row.is_bfloat ? 2 * floats_in_a_line : floats_in_a_line;
  for (int64_t at = 0; at < width; at += in_a_line) hwy::Prefetch(static_cast<const char*>((row + at).start));
}

/// `width` is whole vectors.
HWY_INLINE void copy_row(Elements from, int64_t width, float factor, Elements to) {
  for (int64_t at = 0; at < width; at += lanes) store(times(factor, load(from, at, Whole())), to, at, Whole());
}

}  // namespace trainctl::kernels::attention_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
