#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace trainctl {

/// From hashes to positions, in one flat array. A node for each of millions of samples would double a table's loading.
class KeyIndex {
 public:
  explicit KeyIndex(std::size_t most_keys) : slots_(std::bit_ceil(most_keys + (most_keys / 2) + 1)) {}

  /// The position that `key` was first added with.
  std::size_t find_or_add(std::uint64_t key, std::size_t position) {
    Slot& slot = slots_[place_of(key)];
    if (slot.position == absent) slot = {key, position};
    return slot.position;
  }

  std::optional<std::size_t> find(std::uint64_t key) const {
    const std::size_t position = slots_[place_of(key)].position;
    return position == absent ? std::nullopt : std::optional(position);
  }

 private:
  static constexpr std::size_t absent = ~std::size_t{0};

  struct Slot {
    std::uint64_t key = 0;
    std::size_t position = absent;
  };

  std::size_t place_of(std::uint64_t key) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t place = key & mask;
    while (slots_[place].position != absent && slots_[place].key != key) place = (place + 1) & mask;
    return place;
  }

  std::vector<Slot> slots_;
};

}  // namespace trainctl
