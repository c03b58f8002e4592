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

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::vectors::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

inline constexpr hn::CappedTag<float, 16> floats;
using Vector = hn::Vec<decltype(floats)>;
inline constexpr int64_t lanes = hn::MaxLanes(floats);
inline constexpr bool has_32_registers = lanes == 16 || HWY_ARCH_ARM_A64 != 0;
template <std::size_t Size>
using Line = std::array<Vector, Size>;

HWY_INLINE Vector plus(Vector sum, float factor, Vector term) { return hn::MulAdd(hn::Set(floats, factor), term, sum); }
HWY_INLINE Vector times(float factor, Vector term) { return hn::Mul(hn::Set(floats, factor), term); }

/// A corner of a matrix product that stays in registers.
template <int Rows, int Width>
struct Accumulators {
  std::array<Line<Width>, Rows> sums;

  HWY_INLINE Accumulators() {
    for_each([](Vector& sum, int64_t /*row*/, int64_t /*column*/) HWY_ATTR { sum = hn::Zero(floats); });
  }

  HWY_INLINE void for_each(const auto& action) {
    HWY_UNROLL(16)
    for (int row = 0; row < Rows; ++row) {
      HWY_UNROLL(2)
      for (int column = 0; column < Width; ++column) action(sums[row][column], row, column);
    }
  }

  /// Adds the outer product of a column of numbers and a row of vectors.
  HWY_INLINE void add(const float* numbers, int64_t number_stride, const float* vectors, int64_t vector_stride) {
    Line<Width> loaded;
    HWY_UNROLL(2)
    for (int column = 0; column < Width; ++column) {
      loaded[column] = hn::LoadU(floats, vectors + (column * vector_stride));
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

}  // namespace trainctl::kernels::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
