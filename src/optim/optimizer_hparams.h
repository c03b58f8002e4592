#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "config/fields.h"

namespace trainctl {

class GroupOptimizer;
struct Parameter;

struct OptimizerHparams : Hparams {
  static const Registry& registry();

  double lr = 1e-3;
  double weight_decay = 0;

  /// An optimizer for this rank's share of one parameter group. It must not outlive these settings.
  virtual std::unique_ptr<GroupOptimizer> build(const std::vector<Parameter>& parameters) const = 0;
  /// How many floats of state `build` would allocate for the parameter.
  virtual std::int64_t state_size(const Parameter& parameter) const = 0;
};

}  // namespace trainctl
