#pragma once

#include <vector>

#include "core/model.h"
#include "core/optimizer.h"
#include "optim/optimizer_hparams.h"

namespace trainctl {

/// Applies an optimizer's update rule to every parameter that has a gradient. `hparams` must outlive it.
class RuleOptimizer final : public Optimizer {
 public:
  /// It knows the parameters that are not `is_own` only by name.
  RuleOptimizer(
      const OptimizerHparams& hparams, const TensorStore& tensors,
      const std::function<bool(const StoreEntry&)>& is_own = [](const StoreEntry& /*entry*/) { return true; });

  /// Gives those of `members` that are in no group yet these settings. Returns how many they are.
  std::size_t add_group(const TensorStore& members, const std::shared_ptr<const OptimizerHparams>& settings);

  void step(double lr, const Gradients& gradients) override;
  void uncount_step() override;
  NamedTensors state() const override;

  bool is_fused = true;

 private:
  struct Parameter {
    std::string name;
    Tensor weights;
    Tensors slots;
    Tensor steps_taken;
    std::shared_ptr<const OptimizerHparams> group;
  };

  const OptimizerHparams& hparams_;
  std::vector<Parameter> parameters_;
  std::vector<std::int64_t*> counted_;  ///< The counts that the last step raised.
};

}  // namespace trainctl
