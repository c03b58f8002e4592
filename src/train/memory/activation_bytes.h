#pragma once

#include <cstdint>

namespace trainctl {

/// What the model takes besides its weights and their gradients, on one rank.
struct ActivationBytes {
  double training = 0;
  std::int64_t samples = 1;  ///< In the microbatch that takes that.
  double evaluation = 0;
};

}  // namespace trainctl
