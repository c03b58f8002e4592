#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <string_view>
#include <utility>

namespace trainctl {

/// Random numbers without state: draw `i` of a key is output `i` of SplitMix64 seeded with it, and keys derive from one
/// another. Saved runs resume on these exact numbers, so they must never change.
class RandomKey {
 public:
  RandomKey() = default;
  explicit RandomKey(std::int64_t seed) : value_(static_cast<std::uint64_t>(seed)) {}

  RandomKey with(std::int64_t index) const { return RandomKey(static_cast<std::int64_t>(mix(~bits(index)))); }

  RandomKey with(std::string_view name) const {
    std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
    for (const char character : name) hash = (hash ^ static_cast<std::uint8_t>(character)) * 0x100000001b3;
    return with(static_cast<std::int64_t>(hash));
  }

  std::uint64_t bits(std::int64_t i) const {
    return mix(value_ + ((static_cast<std::uint64_t>(i) + 1) * 0x9e3779b97f4a7c15));
  }

  /// Uniform in [0, 1).
  float uniform(std::int64_t i) const { return unit_float(bits(i) >> 40U); }

  /// Uniform in [0, bound). The bias is below bound / 2^64.
  std::int64_t below(std::int64_t i, std::int64_t bound) const {
    return static_cast<std::int64_t>(bits(i) % static_cast<std::uint64_t>(bound));
  }

  /// Standard normal, by Box and Muller's method.
  float normal(std::int64_t i) const {
    const std::uint64_t draw = bits(i);
    const float radius = std::sqrt(-2 * std::log(1 - unit_float(draw >> 40U)));
    return radius * std::cos(2 * std::numbers::pi_v<float> * unit_float(draw & 0xffffffU));
  }

  void shuffle(std::span<std::int64_t> items) const {
    for (auto i = std::ssize(items) - 1; i > 0; --i) std::swap(items.begin()[i], items.begin()[below(i, i + 1)]);
  }

 private:
  static float unit_float(std::uint64_t bits24) {
    return static_cast<float>(static_cast<std::int32_t>(bits24)) * 0x1p-24F;
  }

  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111eb;
    return z ^ (z >> 31U);
  }

  std::uint64_t value_ = 0;
};

}  // namespace trainctl
