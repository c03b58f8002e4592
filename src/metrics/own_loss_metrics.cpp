#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void sum_own_loss(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  state.sums["own_targets"] += batch.own_count;
  state.sums["own_loss"] += batch.own_loss;
}

double mean_own_loss(const MetricState& state, const MetricOptions& /*options*/) {
  return state.sums.at("own_loss") / state.sums.at("own_targets");
}

}  // namespace

MetricList own_loss_metrics() {
  static const Metric loss{.name = "Loss", .direction = Direction::min, .value = {{sum_own_loss}, mean_own_loss}};
  return {&loss};
}

}  // namespace trainctl
