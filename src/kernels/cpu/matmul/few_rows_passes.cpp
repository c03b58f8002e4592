// A product of few rows. The time goes into reading the right operand, so that is read once, in its own order, straight
// into registers.

#include <algorithm>
#include <cmath>

#include "kernels/cpu/matmul/matmul_passes.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/few_rows_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/matmul/arithmetic_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE {
namespace {

/// Adds a group's sums to part of a row of the result. `scales` are the group's.
template <class Arithmetic>
HWY_INLINE void add_group(const float* sums, Range depths, const float* scales, int64_t row, int64_t count, float* to) {
  for_vectors(count, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector before = depths.begin == 0 ? hn::Zero(singles) : load(to, at, extent);
    const Vector own = load(sums, at, Whole());
    if constexpr (is_integer<Arithmetic>) {
      store(plus(before, scales[row], hn::ConvertTo(singles, hn::BitCast(integers, own))), to, at, extent);
    } else {
      store(hn::Add(before, own), to, at, extent);
    }
  });
}

/// Applies the scales, the bias, the low-rank term and the ReLU, once all groups have been added.
HWY_NOINLINE HWY_FLATTEN void finish(const Matmul& matmul, Range columns, float* scratch) {
  const LowRankTerm& term = matmul.low_rank;
  if (matmul.right.format != MatrixFormat::int8 && matmul.bias == nullptr && term.rank == 0 && !matmul.relu) return;
  const Vector floor = all(matmul.relu ? 0 : -HUGE_VALF);
  float* const term_panel = scratch + lanes;
  for_vectors(columns.size(), [&](int64_t offset, auto extent) HWY_ATTR {
    const int64_t at = columns.begin + offset;
    const Range own{at, std::min(at + lanes, columns.end)};
    column_scales(matmul, own, scratch);
    pack_low_rank(term, own, term_panel, lanes);
    const Vector bias = matmul.bias != nullptr ? load(matmul.bias, at, extent) : hn::Zero(singles);
    for (int64_t row = 0; row < matmul.rows; ++row) {
      float* const result = matmul.result + (row * matmul.columns);
      Vector value = hn::MulAdd(load(result, at, extent), load(scratch, 0, extent), bias);
      for (int64_t i = 0; i < term.rank; ++i) {
        value = plus(value, *term.left.at(row, i), load(term_panel, i * lanes, Whole()));
      }
      store(at_least(floor, value), result, at, extent);
    }
  });
}

/// Dot products of `Rows` rows with `Width` of the weight's. Rows beyond either end repeat the last one.
template <class Arithmetic, int Rows, int Width>
HWY_INLINE void multiply_by_dots(const Matmul& matmul, const auto& reader, Range columns, Range depths, float* sums,
                                 int64_t sums_stride) {
  Line<std::size_t{Rows} * Width> tile;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Width; ++i) tile[i] = hn::Zero(singles);
  for_vectors(depths.size(), [&](int64_t at, auto extent) HWY_ATTR {
    Line<Width> right;
    HWY_UNROLL(4)
    for (int i = 0; i < Width; ++i) {
      const int64_t row = std::min(columns.begin + i, columns.end - 1);
      __builtin_prefetch(reader.address(std::min(row + Width, columns.end - 1), depths.begin + at));
      right[i] = reader.read(row, depths.begin + at, extent);
    }
    HWY_UNROLL(24)
    for (int i = 0; i < Rows * Width; ++i) {
      const float* const left = matmul.left.at(std::min<int64_t>(i / Width, matmul.rows - 1), 0);
      tile[i] = Arithmetic::add(tile[i], load(left, depths.begin + at, extent), right[i % Width]);
    }
  });
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Width; ++i) {
    sums[(i / Width * sums_stride) + (i % Width)] = Arithmetic::total(tile[i]);
  }
}

template <class Arithmetic, int Rows, class Reader>
HWY_NOINLINE HWY_FLATTEN void few_rows_transposed(const Matmul matmul, const Reader reader, Range columns) {
  if constexpr (Rows > 1) {
    if (matmul.rows <= Rows / 2) return few_rows_transposed<Arithmetic, Rows / 2>(matmul, reader, columns);
  }
  constexpr int width = std::min(4, (has_32_registers ? 24 : 12) / Rows);
  HWY_ALIGN std::array<float, Rows * lanes> sums{};
  for (int64_t first = columns.begin; first < columns.end; first += width) {
    const int64_t count = std::min<int64_t>(width, columns.end - first);
    const auto add = [&](Range depths, const float* scales) HWY_ATTR {
      multiply_by_dots<Arithmetic, Rows, width>(matmul, reader, {first, columns.end}, depths, sums.data(), lanes);
      for (int64_t row = 0; row < matmul.rows; ++row) {
        float* const result = matmul.result + (row * matmul.columns) + first;
        add_group<Arithmetic>(&sums[row * lanes], depths, scales, row, count, result);
      }
    };
    // Only integers need the groups.
    is_integer<Arithmetic> ? for_groups(matmul, add) : add({0, matmul.depth}, nullptr);
  }
}

/// Adds multiples of `Height` of the weight's rows to each row of sums.
template <class Arithmetic, int Height>
HWY_INLINE void add_multiples(const Matmul& matmul, const auto& reader, int64_t depth, Range columns, float* sums,
                              int64_t sums_stride) {
  for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
    Line<Height> right;
    HWY_UNROLL(8)
    for (int i = 0; i < Height; ++i) {
      __builtin_prefetch(reader.address(std::min(depth + i + Height, matmul.depth - 1), columns.begin + at));
      right[i] = reader.read(depth + i, columns.begin + at, extent);
    }
    for (int64_t row = 0; row < matmul.rows; ++row) {
      float* const own = sums + (row * sums_stride) + at;
      Vector sum = hn::Load(singles, own);
      HWY_UNROLL(8)
      for (int i = 0; i < Height; ++i) sum = Arithmetic::add(sum, all(*matmul.left.at(row, depth + i)), right[i]);
      hn::Store(sum, singles, own);
    }
  });
}

template <class Arithmetic, class Reader>
HWY_NOINLINE HWY_FLATTEN void few_rows_as_stored(const Matmul matmul, const Reader reader, Range columns, float* sums) {
  constexpr int height = 4;
  const int64_t stride = round_up(columns.size(), lanes);
  for_groups(matmul, [&](Range depths, const float* scales) HWY_ATTR {
    std::fill_n(sums, matmul.rows * stride, 0.0F);
    int64_t depth = depths.begin;
    for (; depth + height <= depths.end; depth += height) {
      add_multiples<Arithmetic, height>(matmul, reader, depth, columns, sums, stride);
    }
    for (; depth < depths.end; ++depth) add_multiples<Arithmetic, 1>(matmul, reader, depth, columns, sums, stride);
    for (int64_t row = 0; row < matmul.rows; ++row) {
      float* const result = matmul.result + (row * matmul.columns) + columns.begin;
      add_group<Arithmetic>(sums + (row * stride), depths, scales, row, columns.size(), result);
    }
  });
}

void few_rows_pass(const Matmul& matmul, Range columns, float* scratch) {
  if (matmul.right.is_transposed) {
    with_reader<true>(matmul.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
      few_rows_transposed<decltype(arithmetic), few_rows>(matmul, reader, columns);
    });
  } else {
    with_reader<false>(matmul.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
      few_rows_as_stored<decltype(arithmetic)>(matmul, reader, columns, scratch);
    });
  }
  finish(matmul, columns, scratch);
}

HWY_FLATTEN void widen_pass(const StoredMatrix& matrix, int64_t row, Range columns, Elements to) {
  with_float_reader(matrix, [&](const auto& reader) HWY_ATTR {
    for_vectors(columns.size(), [&](int64_t at, auto extent)
                                    HWY_ATTR { store(reader.read(row, columns.begin + at, extent), to, at, extent); });
  });
}

}  // namespace
}  // namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::matmul_passes {
namespace {

HWY_EXPORT(few_rows_pass);
HWY_EXPORT(widen_pass);

}  // namespace

void multiply_few_rows(const Matmul& matmul, Range columns, float* scratch) {
  HWY_DYNAMIC_DISPATCH(few_rows_pass)(matmul, columns, scratch);
}

void widen_row(const StoredMatrix& matrix, std::int64_t row, Range columns, Elements to) {
  HWY_DYNAMIC_DISPATCH(widen_pass)(matrix, row, columns, to);
}

}  // namespace trainctl::kernels::matmul_passes
#endif
