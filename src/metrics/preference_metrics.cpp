#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void sum_margins(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  const Tensor margins = batch.outputs.select(1, 0).sub(batch.outputs.select(1, 1));
  state.sums["reward_margin"] += margins.sum().item<double>();
  state.sums["preferred"] += margins.gt(0).sum().item<double>();
}

double reward_margin(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("reward_margin"); }
double reward_accuracy(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("preferred"); }

}  // namespace

MetricList preference_metrics() {
  static const Metric accuracy{.name = "RewardAccuracy", .value = {{sum_margins}, reward_accuracy}};
  static const Metric margin{.name = "RewardMargin", .value = {{sum_margins}, reward_margin}};
  return {own_loss_metrics().front(), &accuracy, &margin};
}

}  // namespace trainctl
