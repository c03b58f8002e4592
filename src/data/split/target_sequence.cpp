#include "data/split/target_sequence.h"

#include <algorithm>
#include <bit>
#include <set>

namespace trainctl {
namespace {

/// The start of each run of equal targets, and then the end of the last.
std::vector<std::size_t> run_starts(const std::vector<std::uint64_t>& targets) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (i == 0 || targets[i] != targets[i - 1]) starts.push_back(i);
  }
  starts.push_back(targets.size());
  return starts;
}

/// Then the order tells only the classes' sizes, which unrelated data may share.
bool is_grouped_by_class(const std::vector<std::uint64_t>& targets, const std::vector<std::size_t>& starts) {
  const std::size_t runs = starts.size() - 1;
  if (2 * runs > targets.size()) return false;
  std::set<std::uint64_t> seen;
  for (std::size_t run = 0; run < runs; ++run) {
    if (!seen.insert(targets[starts[run]]).second) return false;
  }
  return true;
}

}  // namespace

void add_sequence_parts(DataIdentity& identity) {
  constexpr std::size_t window = 24;  // In runs. A run of coin flips tells two bits.
  const std::vector<std::uint64_t>& targets = identity.targets;
  const std::vector<std::size_t> starts = run_starts(targets);
  const std::size_t runs = starts.size() - 1;
  if (runs < window || is_grouped_by_class(targets, starts)) return;

  // A cyclic polynomial, which rolls from one window to the next.
  const auto hash_of = [&](std::size_t run) { return hash_with(targets[starts[run]], starts[run + 1] - starts[run]); };
  std::uint64_t hash = 0;
  for (std::size_t run = 0; run < window; ++run) hash = std::rotl(hash, 1) ^ hash_of(run);
  std::size_t first = 0;
  for (std::size_t run = 0; run < runs; ++run) {
    // The last runs share the last window.
    if (run > 0 && run + window <= runs) {
      hash = std::rotl(hash, 1) ^ std::rotl(hash_of(first), window) ^ hash_of(first + window);
      ++first;
    }
    for (std::size_t i = starts[run]; i < starts[run + 1]; ++i) {
      identity.keys[i].parts[SampleKey::sequence_part] = static_cast<std::uint32_t>(hash_with(hash, i - starts[first]));
    }
  }
}

}  // namespace trainctl
