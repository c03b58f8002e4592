#pragma once

#include <vector>

#include "base/random.h"

namespace trainctl {

/// One random number after another from a key.
class Draws {
 public:
  explicit Draws(RandomKey key) : key_(key) {}

  double uniform(double low = 0, double high = 1) { return low + ((high - low) * key_.uniform(count_++)); }
  std::int64_t below(std::int64_t bound) { return key_.below(count_++, bound); }
  bool coin() { return below(2) == 1; }

  /// Shares that sum to 1, from the symmetric Dirichlet distribution.
  std::vector<double> dirichlet(double alpha, std::int64_t size);
  double beta(double alpha) { return dirichlet(alpha, 2)[0]; }

  std::vector<std::int64_t> permutation(std::int64_t size);
  /// `count` different numbers below `size`, in rising order.
  std::vector<std::int64_t> subset(std::int64_t size, std::int64_t count);

 private:
  double log_of_gamma_draw(double shape);

  RandomKey key_;
  std::int64_t count_ = 0;
};

}  // namespace trainctl
