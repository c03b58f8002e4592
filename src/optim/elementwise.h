#pragma once

#include <string_view>

#include "kernels/update_rule.h"
#include "optim/optimizer_hparams.h"

namespace trainctl {

/// An optimizer whose step is one of the fused kernel's elementwise rules.
struct ElementwiseHparams : OptimizerHparams {
  std::unique_ptr<GroupOptimizer> build(const std::vector<Parameter>& parameters) const final;

  /// The names of the tensors kept for each parameter, in the order that the rule takes them. They are PyTorch's.
  virtual std::vector<std::string_view> slots() const = 0;
  /// The update for a parameter's step number `step`, from 1, at the scheduled `rate`.
  virtual kernels::UpdateRule rule(std::int64_t step, double rate) const = 0;

 protected:
  /// Decay as a term of the gradient.
  kernels::Decay l2_decay() const { return {.l2 = weight_decay}; }
  /// Decay in proportion to the rate, as in PyTorch's AdamW.
  kernels::Decay decay_by_rate(double rate) const { return {.shrink = 1 - (rate * weight_decay)}; }
  /// Decay that follows the schedule but not the size of `lr`.
  kernels::Decay decay_by_schedule(double rate) const {
    return {.shrink = lr > 0 ? 1 - (weight_decay * rate / lr) : 1};
  }
};

}  // namespace trainctl
