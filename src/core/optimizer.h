#pragma once

#include <functional>

#include "core/batch.h"

namespace trainctl {

/// What the gradients are found to need. These are single numbers on the model's device, so that no one waits for them.
struct StepGate {
  Tensor scale;       ///< The factor that clips the gradients. Undefined for 1.
  Tensor is_skipped;  ///< Whether the step must change nothing. Undefined for false.
};

class Optimizer {
 public:
  /// Computes the batch's gradients at the current weights.
  using Gradients = std::function<StepGate()>;

  virtual ~Optimizer() = default;
  /// Updates the weights at rate `lr`. It calls `gradients` once, or more often if the method needs that.
  virtual void step(double lr, const Gradients& gradients) = 0;
  /// The last step has turned out to be skipped, so it does not count.
  virtual void uncount_step() = 0;
  /// The live state, as `<parameter>.<slot>`. Writing into these tensors restores it.
  virtual NamedTensors state() const = 0;
};

}  // namespace trainctl
