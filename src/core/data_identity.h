#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace trainctl {

/// Hashes that tell a sample wherever it stands. Checkpoints store them, so how they are made must never change.
struct SampleKey {
  std::uint64_t inputs = 0;
  /// Each outlasts some kind of change: two are of the sample's halves, and two are named below. 0 for none.
  std::array<std::uint32_t, 4> parts{};

  static constexpr std::size_t coarse_part = 2;    ///< Of the inputs, without what cleaning tends to change.
  static constexpr std::size_t sequence_part = 3;  ///< Of the targets of the samples around it.
};

/// What a data set holds, apart from where its files lie and how they are packed.
struct DataIdentity {
  /// Of all samples and their targets, in order.
  std::string fingerprint;
  /// Equal for data whose scores can be compared, such as a table with and without one of its inputs. Empty for
  /// `fingerprint`.
  std::string subject;

  /// One for each sample or, of text that is cut into windows, for each record or passage. None for a stream.
  std::vector<SampleKey> keys;
  // Each of these is empty, or has an entry for each key.
  std::vector<std::uint64_t> targets;  ///< Their hashes.
  /// Whether other samples may well have the same inputs by chance. Otherwise those are copies.
  std::vector<bool> is_common;
  std::vector<std::uint64_t> groups;  ///< Hashes of `val_group`'s cells; 0 for a blank.
  std::vector<double> times;          ///< `val_time`'s.

  /// For text that is cut into windows: each key's first token, and then the number of tokens.
  std::vector<std::int64_t> starts;
  /// Whether the keys' first parts are of names like 17.jpg, which unrelated folders share.
  bool has_counted_names = false;
  /// Random stand-ins, whose scores mean nothing.
  bool is_synthetic = false;
};

/// Adds a value to a running hash. The order counts.
inline std::uint64_t hash_with(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  hash = (hash ^ (hash >> 32U)) * 0xd6e8feb86659fd93;
  return hash ^ (hash >> 32U);
}

/// The key of a sample that consists of two parts with these hashes.
inline SampleKey key_of_halves(std::uint64_t first, std::uint64_t second) {
  return {hash_with(hash_with(1, first), second),
          {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(second)}};
}

/// Of `keys` and `targets`, in their order.
inline std::uint64_t hash_of_samples(const DataIdentity& identity) {
  std::uint64_t hash = 0;
  for (const SampleKey& key : identity.keys) hash = hash_with(hash, key.inputs);
  for (const std::uint64_t target : identity.targets) hash = hash_with(hash, target);
  return hash;
}

}  // namespace trainctl
