// What kernels written with Highway share. It is compiled once for each instruction set, hence the odd guard.
#if defined(TRAINCTL_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_VECTORS_INL_H
#undef TRAINCTL_VECTORS_INL_H
#else
#define TRAINCTL_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <numbers>

#include "kernels/cpu/elements.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::vectors::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

inline constexpr hn::CappedTag<float, 16> singles;
using Vector = hn::Vec<decltype(singles)>;
inline constexpr int64_t lanes = hn::MaxLanes(singles);
inline constexpr bool has_32_registers = lanes == 16 || HWY_ARCH_ARM_A64 != 0;
template <std::size_t Size>
using Line = std::array<Vector, Size>;

HWY_INLINE Vector plus(Vector sum, float factor, Vector term) {
  return hn::MulAdd(hn::Set(singles, factor), term, sum);
}
HWY_INLINE Vector times(float factor, Vector term) { return hn::Mul(hn::Set(singles, factor), term); }

HWY_INLINE Vector all(float value) { return hn::Set(singles, value); }
/// Unlike Max, it keeps NaN.
HWY_INLINE Vector at_least(Vector floor, Vector value) { return hn::IfThenElse(hn::Lt(value, floor), floor, value); }

/// The sum of each coefficient times a power of x, the highest first.
HWY_INLINE Vector polynomial(Vector x, float highest, auto... lower) {
  Vector sum = all(highest);
  ((sum = hn::MulAdd(sum, x, all(lower))), ...);
  return sum;
}

/// For x of at most 0, within 3e-7 of the result. Unlike Highway's, it keeps NaN.
HWY_INLINE Vector exponential(Vector x) {
  constexpr float rounder = 0x1.8p23F;  // Adding it leaves a whole number in the low bits.
  constexpr float ln2_high = 0.693359375F;
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  const hn::RebindToSigned<decltype(singles)> integers;
  const Vector shifted = plus(all(rounder + 127), std::numbers::log2e_v<float>, x);
  const Vector power = hn::Sub(shifted, all(rounder + 127));
  const Vector rest = plus(plus(x, -ln2_high, power), -ln2_low, power);
  const Vector series = polynomial(rest, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  const Vector scale = hn::BitCast(singles, hn::ShiftLeft<23>(hn::BitCast(integers, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, all(-87)), hn::Mul(series, scale));
}

/// A gradient where the value before or after a ReLU is above its floor, or NaN.
HWY_INLINE Vector where_above(Vector floor, Vector value, Vector grad) {
  return hn::IfThenZeroElse(hn::Le(value, floor), grad);
}

// How much of a vector lies within an array. The rest of a tail reads as 0.
struct Whole {};
struct Tail {
  std::size_t count;
};

inline constexpr hn::Rebind<std::uint32_t, decltype(singles)> words;
inline constexpr hn::Rebind<std::uint16_t, decltype(singles)> half_words;

HWY_INLINE auto load_lanes(auto tag, const auto* from, Whole /*extent*/) { return hn::LoadU(tag, from); }
HWY_INLINE auto load_lanes(auto tag, const auto* from, Tail tail) { return hn::LoadN(tag, from, tail.count); }
HWY_INLINE void store_lanes(auto values, auto tag, auto* to, Whole /*extent*/) { hn::StoreU(values, tag, to); }
HWY_INLINE void store_lanes(auto values, auto tag, auto* to, Tail tail) { hn::StoreN(values, tag, to, tail.count); }

HWY_INLINE Vector load(const float* from, int64_t at, auto extent) { return load_lanes(singles, from + at, extent); }
HWY_INLINE void store(Vector values, float* to, int64_t at, auto extent) {
  store_lanes(values, singles, to + at, extent);
}

HWY_INLINE Vector load(Elements from, int64_t at, auto extent) {
  if (!from.is_bfloat) return load(static_cast<const float*>(from.start), at, extent);
  const auto bits = load_lanes(half_words, static_cast<const std::uint16_t*>(from.start) + at, extent);
  return hn::BitCast(singles, hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
}

/// The nearest bfloat16, with ties to even, in the high half of each lane.
HWY_INLINE auto nearest_bfloat(Vector values) {
  const auto bits = hn::BitCast(words, values);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7fc00000),
                        hn::Add(hn::Add(bits, is_odd), hn::Set(words, 0x7fff)));
}

HWY_INLINE void store(Vector values, Elements to, int64_t at, auto extent) {
  if (!to.is_bfloat) return store(values, static_cast<float*>(to.start), at, extent);
  store_lanes(hn::TruncateTo(half_words, hn::ShiftRight<16>(nearest_bfloat(values))), half_words,
              static_cast<std::uint16_t*>(to.start) + at, extent);
}

HWY_INLINE void add_to(Vector values, float* sums, int64_t at, auto extent) {
  store(hn::Add(values, load(sums, at, extent)), sums, at, extent);
}

/// Calls `work(at, extent)` for each vector of an array.
HWY_INLINE void for_vectors(int64_t size, const auto& work) {
  int64_t at = 0;
  for (; at + lanes <= size; at += lanes) work(at, Whole());
  if (at < size) work(at, Tail{static_cast<std::size_t>(size - at)});
}

/// With `filler` in the lanes that lie beyond the array.
HWY_INLINE Vector within(Vector values, Whole /*extent*/, float /*filler*/ = 0) { return values; }
HWY_INLINE Vector within(Vector values, Tail tail, float filler = 0) {
  return hn::IfThenElse(hn::FirstN(singles, tail.count), values, all(filler));
}

/// A matmul's register tile: the part of its result that is summed without touching memory.
template <int Rows, int Width>
struct Accumulators {
  std::array<Line<Width>, Rows> sums;

  HWY_INLINE Accumulators() {
    for_each([](Vector& sum, int64_t /*row*/, int64_t /*column*/) HWY_ATTR { sum = hn::Zero(singles); });
  }

  HWY_INLINE void for_each(const auto& action) {
    HWY_UNROLL(16)
    for (int row = 0; row < Rows; ++row) {
      HWY_UNROLL(4)
      for (int column = 0; column < Width; ++column) action(sums[row][column], row, column);
    }
  }

  /// Adds the outer product of a column of numbers and a row of vectors.
  HWY_INLINE void add(const float* numbers, int64_t number_stride, const float* vectors, int64_t vector_stride) {
    Line<Width> loaded;
    HWY_UNROLL(4)
    for (int column = 0; column < Width; ++column) {
      loaded[column] = hn::LoadU(singles, vectors + (column * vector_stride));
    }
    for_each([&](Vector& sum, int64_t row, int64_t column)
                 HWY_ATTR { sum = plus(sum, numbers[row * number_stride], loaded[column]); });
  }
};

/// Calls `work` for that many columns two vectors at a time, and then for one that is left.
HWY_INLINE void for_columns(int64_t columns, const auto& work) {
  int64_t first = 0;
  for (; first + lanes < columns; first += 2 * lanes) work(std::integral_constant<int, 2>(), first);
  if (first < columns) work(std::integral_constant<int, 1>(), first);
}

/// Each round weaves the first half of the vectors with the second.
HWY_INLINE void transpose(Line<lanes>& square) {
  HWY_UNROLL(4)
  for (int64_t round = 1; round < lanes; round *= 2) {
    const Line<lanes> before = square;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < lanes / 2; ++i) {
      square[2 * i] = hn::InterleaveWholeLower(singles, before[i], before[i + (lanes / 2)]);
      square[(2 * i) + 1] = hn::InterleaveWholeUpper(singles, before[i], before[i + (lanes / 2)]);
    }
  }
}

}  // namespace trainctl::kernels::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
