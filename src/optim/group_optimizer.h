#pragma once

#include <memory>
#include <vector>

#include "core/optimizer.h"
#include "kernels/update.h"
#include "optim/optimizer_hparams.h"
#include "optim/parameter.h"

namespace trainctl {

/// What all groups share in one step.
struct OptimizerStep {
  StepGate gate;
  /// Updates that groups have left to the fused kernel. It runs once, after the last group, and obeys the gate.
  std::vector<kernels::Update> fused;
};

/// The optimizer of one parameter group.
class GroupOptimizer {
 public:
  virtual ~GroupOptimizer() = default;
  /// Updates the parameters that have a gradient, at the group's scheduled rate. It must obey `step.gate`.
  virtual void step(double lr, OptimizerStep& step) = 0;
  /// The last step has turned out to be skipped, so it does not count.
  virtual void uncount_step() {}
  /// The live state, as `<parameter>.<slot>`, in any shapes. Floats follow the model to its device. Under ZeRO, all
  /// but single numbers have the rows of the parameter's shard.
  virtual NamedTensors state() const = 0;
};

/// A run's optimizer: one `GroupOptimizer` for each parameter group, all under one schedule.
class CombinedOptimizer final : public Optimizer {
 public:
  /// `base_lr` is the rate that the schedule starts from. Each group's rate keeps its ratio to it.
  explicit CombinedOptimizer(double base_lr, bool uses_fused_kernel = true)
      : base_lr_(base_lr), uses_fused_kernel_(uses_fused_kernel) {}

  void add_group(const Choice<OptimizerHparams>& settings, const std::vector<Parameter>& parameters);

  void step(double lr, const Gradients& gradients) override;
  void uncount_step() override;
  NamedTensors state() const override;

 private:
  struct Group {
    Choice<OptimizerHparams> settings;
    std::unique_ptr<GroupOptimizer> optimizer;
  };

  double base_lr_;
  bool uses_fused_kernel_;
  std::vector<Group> groups_;
};

}  // namespace trainctl
