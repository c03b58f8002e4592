#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainctl {

/// What one run of a sweep adds to the shared command line.
struct Variation {
  std::vector<std::string> recipes;
  std::vector<std::string> overrides;  ///< As `KEY=VALUE`.
};

/// The options of `sweep`, as written.
struct SearchSpace {
  std::vector<std::string> recipe_lists;  ///< `A.yaml,B.yaml`
  std::vector<std::string> grids;         ///< `KEY=A,B,C`
  std::vector<std::string> randoms;       ///< `KEY=uniform(A,B)`
  std::int64_t samples = 1;
  std::int64_t seed = 0;

  /// Every combination of the lists and grids, with each of the random draws. Draw i of a key depends only on the seed,
  /// the key and i, so asking for more samples keeps the earlier ones.
  std::vector<Variation> variations() const;
};

}  // namespace trainctl
