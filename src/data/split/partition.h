#pragma once

#include <functional>
#include <vector>

#include "base/random.h"
#include "data/split/recognition.h"

namespace trainctl {

/// The samples that are to be given sides.
struct Population {
  std::size_t size = 0;
  std::function<std::int64_t(std::size_t)> label;
  /// Each of these may be empty.
  std::vector<std::size_t> originals;  ///< As in StoredKeys.
  std::vector<std::uint64_t> groups;
  std::vector<double> times;
};

/// What earlier runs have settled.
struct PriorSplit {
  Recognition known;  ///< Without sides if there were none.
  SplitSettings split;
};

/// Copies of a sample, and the samples of a group, stay together, and what was trained on is never held out. Each
/// class's share is as exact as that allows. A sample that neither side may have stays unseen.
std::vector<Side> partition(const Population& samples, const SplitSettings& settings, const PriorSplit& prior,
                            RandomKey key);

}  // namespace trainctl
