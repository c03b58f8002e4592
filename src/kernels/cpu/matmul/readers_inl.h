// Each reader turns a stored format into vectors of words, in registers. It is compiled once for each instruction set,
// hence the odd guard.
#if defined(TRAINCTL_READERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_READERS_INL_H
#undef TRAINCTL_READERS_INL_H
#else
#define TRAINCTL_READERS_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "kernels/cpu/matmul/matmul_passes.h"
#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE {

using namespace vectors::HWY_NAMESPACE;

inline constexpr hn::RebindToSigned<decltype(singles)> integers;
inline constexpr hn::Repartition<std::int16_t, decltype(singles)> shorts;

template <class Value>
HWY_INLINE Value unaligned(const std::uint8_t* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

HWY_INLINE Vector rounded_as_asked(const StoredMatrix& matrix, Vector values) {
  if (!matrix.rounds_to_bfloat) return values;
  return hn::BitCast(singles, hn::And(nearest_bfloat(values), hn::Set(words, 0xffff0000)));
}

HWY_INLINE auto load_16_bits(const StoredMatrix& matrix, int64_t row, int64_t at, auto extent) {
  return load_lanes(half_words, reinterpret_cast<const std::uint16_t*>(matrix.row(row)) + at, extent);
}

// `read` takes a row and a multiple of `lanes` within it. `address` is where in memory those words begin.

struct FloatReader {
  StoredMatrix matrix;

  HWY_INLINE const std::uint8_t* address(int64_t row, int64_t at) const { return matrix.row(row) + (4 * at); }
  HWY_INLINE Vector read(int64_t row, int64_t at, auto extent) const {
    return load(reinterpret_cast<const float*>(matrix.row(row)), at, extent);
  }
};

struct BfloatReader {
  StoredMatrix matrix;

  HWY_INLINE const std::uint8_t* address(int64_t row, int64_t at) const { return matrix.row(row) + (2 * at); }
  HWY_INLINE Vector read(int64_t row, int64_t at, auto extent) const {
    return hn::BitCast(singles, hn::ShiftLeft<16>(hn::PromoteTo(words, load_16_bits(matrix, row, at, extent))));
  }
};

struct HalfReader {
  StoredMatrix matrix;

  HWY_INLINE const std::uint8_t* address(int64_t row, int64_t at) const { return matrix.row(row) + (2 * at); }
  HWY_INLINE Vector read(int64_t row, int64_t at, auto extent) const {
    const hn::Rebind<hwy::float16_t, decltype(singles)> halves;
    Vector values = hn::PromoteTo(singles, hn::BitCast(halves, load_16_bits(matrix, row, at, extent)));
    if constexpr (lanes < 8) {
      // Highway's emulation takes NaN and the infinities for numbers beyond float16's range.
      values = hn::IfThenElse(hn::Ge(hn::Abs(values), all(0x1p16F)), hn::NaN(singles), values);
    }
    return rounded_as_asked(matrix, values);
  }
};

struct Nf4Reader {
  StoredMatrix matrix;

  HWY_INLINE const std::uint8_t* address(int64_t row, int64_t at) const { return matrix.row(row) + (at >> 1); }
  /// At the end of a row it may take some of a scale for codes, in lanes that count for nothing.
  HWY_INLINE Vector read(int64_t row, int64_t at, auto /*extent*/) const {
    const std::uint8_t* const bytes = address(row, at);
    auto packed = hn::Set(words, unaligned<std::uint32_t>(bytes));
    if constexpr (lanes == 16) {
      packed = hn::IfThenElse(hn::FirstN(words, 8), packed, hn::Set(words, unaligned<std::uint32_t>(bytes + 4)));
    }
    const auto shifts = hn::And(hn::ShiftLeft<2>(hn::Iota(words, 0)), hn::Set(words, 31));
    const Vector levels = levels_of(hn::And(hn::Shr(packed, shifts), hn::Set(words, 15)));
    const std::size_t block = static_cast<std::size_t>(at) / nf4_block;
    const auto scale = unaligned<float>(matrix.row(row) + nf4_code_bytes(matrix.columns) + (block * sizeof(float)));
    return rounded_as_asked(matrix, times(scale, levels));
  }

  static HWY_INLINE Vector levels_of(auto codes) {
    const float* const table = nf4_levels.data();
    if constexpr (lanes == 16) {
      return hn::TableLookupLanes(hn::LoadU(singles, table), hn::IndicesFromVec(singles, codes));
    } else if constexpr (lanes == 8) {
      return hn::TwoTablesLookupLanes(singles, hn::LoadU(singles, table), hn::LoadU(singles, table + lanes),
                                      hn::IndicesFromVec(singles, codes));
    } else {
      return hn::GatherIndex(singles, table, hn::BitCast(integers, codes));
    }
  }
};

/// A word is two neighbours in a row.
struct Int8ColumnPairs {
  StoredMatrix matrix;

  HWY_INLINE const std::uint8_t* address(int64_t row, int64_t at) const { return matrix.row(row) + (2 * at); }
  HWY_INLINE Vector read(int64_t row, int64_t at, Whole extent) const { return codes(row, at, extent); }
  HWY_INLINE Vector read(int64_t row, int64_t at, Tail tail) const { return codes(row, at, Tail{2 * tail.count}); }

  HWY_INLINE Vector codes(int64_t row, int64_t at, auto extent) const {
    const hn::Rebind<std::int8_t, decltype(shorts)> bytes;
    const auto* const from = reinterpret_cast<const std::int8_t*>(address(row, at));
    return hn::BitCast(singles, hn::PromoteTo(shorts, load_lanes(bytes, from, extent)));
  }
};

/// A word is two neighbours in a column, and `row` counts pairs. An odd last row is repeated, and then meets zeros.
struct Int8RowPairs {
  StoredMatrix matrix;

  HWY_INLINE const std::uint8_t* address(int64_t row, int64_t at) const { return matrix.row(2 * row) + at; }
  HWY_INLINE Vector read(int64_t row, int64_t at, auto extent) const {
    const hn::Rebind<std::int8_t, decltype(singles)> bytes;
    const auto codes = [&](int64_t index) HWY_ATTR {
      const auto* const from = reinterpret_cast<const std::int8_t*>(matrix.row(index));
      return hn::PromoteTo(integers, load_lanes(bytes, from + at, extent));
    };
    const auto second = hn::ShiftLeft<16>(codes(std::min((2 * row) + 1, matrix.rows - 1)));
    return hn::BitCast(singles, hn::OrAnd(second, codes(2 * row), hn::Set(integers, 0xffff)));
  }
};

}  // namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
