#include "kernels/cpu/frozen/quantize_passes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/cpu/vector_targets.h"
#include "kernels/quantized_layout.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/frozen/quantize_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::frozen::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

constexpr hn::RebindToSigned<decltype(singles)> integers;

/// The largest magnitude, or NaN unless all are finite. Read as integers, magnitudes keep their order, with NaN on top.
HWY_INLINE float absmax(int64_t count, const auto& value_at) {
  auto largest = hn::Zero(integers);
  for_vectors(count, [&](int64_t at, auto extent) HWY_ATTR {
    largest = hn::Max(largest, hn::BitCast(integers, hn::Abs(value_at(at, extent))));
  });
  const auto found = std::bit_cast<float>(hn::ReduceMax(integers, largest));
  return std::isfinite(found) ? found : std::numeric_limits<float>::quiet_NaN();
}

HWY_INLINE float absmax_of(const float* values, int64_t count) {
  return absmax(count, [&](int64_t at, auto extent) HWY_ATTR { return load(values, at, extent); });
}

HWY_FLATTEN void int8_pass(const float* values, int64_t count, std::uint8_t* row) {
  const hn::Rebind<std::int8_t, decltype(singles)> bytes;
  const float scale = std::max(absmax_of(values, count) / 127, std::numeric_limits<float>::min());
  for_vectors(count, [&](int64_t at, auto extent) HWY_ATTR {
    const auto codes = hn::NearestInt(hn::Div(load(values, at, extent), all(scale)));
    store_lanes(hn::DemoteTo(bytes, codes), bytes, reinterpret_cast<std::int8_t*>(row) + at, extent);
  });
  std::fill(row + count, row + int8_code_bytes(count), 0);
  std::memcpy(row + int8_code_bytes(count), &scale, sizeof scale);
}

/// For each bit of a code, from the highest, the border that decides it, by the bits before it.
constexpr auto nf4_borders = [] {
  std::array<std::array<float, 16>, 4> borders{};
  for (std::size_t bit = 0; bit < borders.size(); ++bit) {
    for (std::size_t before = 0; before < std::size_t{1} << bit; ++before) {
      const std::size_t level = ((2 * before) + 1) << (3 - bit);
      borders[bit][before] = (nf4_levels[level - 1] + nf4_levels[level]) / 2;
    }
  }
  return borders;
}();

/// The nearest levels, by binary search, two in a byte. A value halfway between two takes the lower.
HWY_INLINE void store_nf4_codes(Vector normalised, std::uint8_t* to) {
  auto codes = hn::Zero(integers);
  HWY_UNROLL(4)
  for (const auto& borders : nf4_borders) {
    const Vector border =
        lanes < 8 ? hn::GatherIndex(singles, borders.data(), codes)
                  : hn::TableLookupLanes(hn::LoadU(singles, borders.data()), hn::IndicesFromVec(singles, codes));
    const auto is_above = hn::RebindMask(integers, hn::Gt(normalised, border));
    codes = hn::Sub(hn::Add(codes, codes), hn::VecFromMask(integers, is_above));
  }
  const hn::Repartition<std::uint64_t, decltype(singles)> couples;
  const hn::Rebind<std::uint8_t, decltype(couples)> bytes;
  const auto both = hn::BitCast(couples, codes);
  hn::StoreU(hn::TruncateTo(bytes, hn::Or(both, hn::ShiftRight<28>(both))), bytes, to);
}

/// To get bitsandbytes' codes it rounds as that does: a whole block is multiplied by the reciprocal of its scale, and a
/// shorter one is divided.
HWY_FLATTEN void nf4_pass(const float* values, int64_t count, std::uint8_t* row) {
  constexpr float least_divisor = 1e-38F;
  std::uint8_t* const scales = row + nf4_code_bytes(count);
  // In a loop of their own, so that no block's codes wait for its scale.
  for (int64_t first = 0; first < count; first += nf4_block) {
    const float scale = absmax_of(values + first, std::min(nf4_block, count - first));
    std::memcpy(scales + (first / nf4_block * sizeof scale), &scale, sizeof scale);
  }
  for (int64_t first = 0; first < count; first += nf4_block) {
    const int64_t size = std::min(nf4_block, count - first);
    float scale = 0;
    std::memcpy(&scale, scales + (first / nf4_block * sizeof scale), sizeof scale);
    const float divisor = scale > 0 ? std::max(scale, least_divisor) : 1;
    if (size == nf4_block) {
      for (int64_t at = first; at < first + nf4_block; at += lanes) {
        store_nf4_codes(times(1 / divisor, load(values, at, Whole())), row + (at / 2));
      }
    } else {
      std::array<std::uint8_t, nf4_block / 2> codes{};
      for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
        store_nf4_codes(hn::Div(load(values + first, at, extent), all(divisor)), codes.data() + (at / 2));
      });
      std::copy_n(codes.data(), nf4_code_bytes(size), row + (first / 2));
      // The padding would otherwise depend on the vectors' width.
      std::fill(row + ceil_div(count, 2), row + nf4_code_bytes(count), 0);
    }
  }
}

HWY_FLATTEN float int16_pass(Elements values, const float* factors, int64_t count, std::int16_t* codes) {
  constexpr float largest_code = std::numeric_limits<std::int16_t>::max();
  constexpr float least_range = 1e-33F;  // Below it, the scale or its reciprocal would leave float32's range.
  const hn::Rebind<std::int16_t, decltype(singles)> shorts;
  const auto value_at = [&](int64_t at, auto extent) HWY_ATTR {
    const Vector value = load(values, at, extent);
    return factors == nullptr ? value : hn::Mul(value, load(factors, at, extent));
  };
  const float range = std::max(absmax(count, value_at), least_range);
  const float reciprocal = largest_code / range;
  for_vectors(count, [&](int64_t at, auto extent) HWY_ATTR {
    hn::StoreU(hn::DemoteTo(shorts, hn::NearestInt(times(reciprocal, value_at(at, extent)))), shorts, codes + at);
  });
  return range / largest_code;
}

}  // namespace
}  // namespace trainctl::kernels::frozen::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::frozen {
namespace {

HWY_EXPORT(int8_pass);
HWY_EXPORT(nf4_pass);
HWY_EXPORT(int16_pass);

}  // namespace

void quantize_int8(const float* values, std::int64_t count, std::uint8_t* row) {
  HWY_DYNAMIC_DISPATCH(int8_pass)(values, count, row);
}

void quantize_nf4(const float* values, std::int64_t count, std::uint8_t* row) {
  HWY_DYNAMIC_DISPATCH(nf4_pass)(values, count, row);
}

float quantize_int16(Elements values, const float* factors, std::int64_t count, std::int16_t* codes) {
  return HWY_DYNAMIC_DISPATCH(int16_pass)(values, factors, count, codes);
}

}  // namespace trainctl::kernels::frozen
#endif
