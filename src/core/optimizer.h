#pragma once

#include <functional>

#include "core/batch.h"

namespace trainctl {

class Optimizer {
 public:
  /// Computes the batch's gradients at the current weights, and returns the factor that clips them.
  using Gradients = std::function<double()>;

  virtual ~Optimizer() = default;

  /// Updates the weights at rate `lr`. It calls `gradients` once, or more often if the method needs that.
  virtual void step(double lr, const Gradients& gradients) = 0;
  /// The live state, as `<parameter>.<slot>`. Writing into these tensors restores it.
  virtual NamedTensors state() const = 0;
};

}  // namespace trainctl
