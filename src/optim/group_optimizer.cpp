#include "optim/group_optimizer.h"

#include "base/trace.h"
#include "optim/scheduler.h"

namespace trainctl {

void CombinedOptimizer::add_group(const Choice<OptimizerHparams>& settings, const std::vector<Parameter>& parameters) {
  groups_.push_back({settings, settings->build(parameters)});
}

void CombinedOptimizer::step(double lr, const Gradients& gradients) {
  OptimizerStep shared{.gate = gradients()};
  const Span span(Work::optimizer, "optimizer/step");
  for (const Group& group : groups_) group.optimizer->step(group_rate(lr, base_lr_, group.settings->lr), shared);
  if (shared.fused.empty()) return;
  (uses_fused_kernel_ ? kernels::apply_updates : kernels::plain_apply_updates)(shared.fused, shared.gate);
}

void CombinedOptimizer::uncount_step() {
  for (const Group& group : groups_) group.optimizer->uncount_step();
}

NamedTensors CombinedOptimizer::state() const {
  NamedTensors state;
  for (const Group& group : groups_) state.merge(group.optimizer->state());
  return state;
}

}  // namespace trainctl
