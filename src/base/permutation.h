#pragma once

#include <bit>
#include <cstdint>

#include "base/random.h"

namespace trainctl {

/// A random order of [0, size) that takes no memory: a Feistel network, applied until its result is in range. Saved
/// runs resume on these exact numbers, so they must never change.
class Permutation {
 public:
  Permutation(std::int64_t size, RandomKey key)
      : size_(static_cast<std::uint64_t>(size)),
        half_bits_(static_cast<unsigned>(std::bit_width(size_) + 1) / 2),
        key_(key) {}

  std::int64_t operator()(std::int64_t position) const {
    auto value = static_cast<std::uint64_t>(position);
    do {
      value = scrambled(value);
    } while (value >= size_);
    return static_cast<std::int64_t>(value);
  }

 private:
  std::uint64_t scrambled(std::uint64_t value) const {
    constexpr std::int64_t rounds = 8;
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    for (std::int64_t round = 0; round < rounds; ++round) {
      const std::uint64_t low = value & mask;
      const std::uint64_t noise = key_.bits((static_cast<std::int64_t>(low) * rounds) + round);
      value = (low << half_bits_) | (((value >> half_bits_) ^ noise) & mask);
    }
    return value;
  }

  std::uint64_t size_;
  unsigned half_bits_;
  RandomKey key_;
};

}  // namespace trainctl
