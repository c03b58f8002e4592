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

  /// Whether it can train the parameter. With `is_requested`, a group has chosen this optimizer for it by name.
  virtual bool accepts(const Parameter& /*parameter*/, bool /*is_requested*/) const { return true; }
  /// The optimizer for the parameters that this one does not accept.
  virtual Choice<OptimizerHparams> fallback() const { return {}; }
  /// Settings to suggest for fine-tuning, if the default `lr` would undo pretrained weights. Otherwise empty.
  virtual std::string_view fine_tuning_advice() const { return {}; }
};

}  // namespace trainctl
