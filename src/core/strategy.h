#pragma once

#include "core/hooks.h"

namespace trainctl {

/// How a batch becomes gradients.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Adds the gradient of the mean loss over `state.batch` to the parameters, and returns that loss.
  virtual double accumulate(State& state, Hooks& hooks) = 0;
};

}  // namespace trainctl
