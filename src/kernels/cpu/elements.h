#pragma once

#include <bit>
#include <cstdint>

namespace trainctl::kernels {

/// Memory that holds float32 or bfloat16. Kernels compute in float32 on either.
struct Elements {
  void* start = nullptr;
  bool is_bfloat = false;

  Elements() = default;
  Elements(void* first, bool holds_bfloat) : start(first), is_bfloat(holds_bfloat) {}
  Elements(float* first) : start(first) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return start != nullptr; }
  float operator[](std::int64_t at) const {
    return is_bfloat ? std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(start)[at]} << 16U)
                     : static_cast<const float*>(start)[at];
  }
  /// Null stays null.
  Elements operator+(std::int64_t count) const {
    return {start != nullptr ? static_cast<char*>(start) + (count * (is_bfloat ? 2 : 4)) : nullptr, is_bfloat};
  }
};

inline constexpr std::int64_t floats_in_a_line = 16;  ///< Of the cache.

struct Range {
  std::int64_t begin;
  std::int64_t end;

  std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }
constexpr std::int64_t round_up(std::int64_t count, std::int64_t size) { return ceil_div(count, size) * size; }

}  // namespace trainctl::kernels
