#include "metrics/pinball.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void sum_intervals(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor& quantiles = batch.named.at("quantiles");
  const Tensor targets = batch.targets.to(at::kCPU, at::kDouble).reshape({-1, 1});
  const Tensor lowest = quantiles.slice(1, 0, 1);
  const Tensor highest = quantiles.slice(1, -1);
  state.sums["pinball"] +=
      options.scale * pinball_terms(quantiles, targets, options.quantiles).mean(1).sum().item<double>();
  state.sums["covered"] += targets.ge(lowest).logical_and(targets.le(highest)).sum().item<double>();
  state.sums["width"] += options.scale * highest.sub(lowest).sum().item<double>();
}

double mean_pinball(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("pinball"); }
double share_covered(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("covered"); }
double mean_width(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("width"); }

}  // namespace

MetricList quantile_metrics() {
  static const Metric pinball{
      .name = "PinballLoss", .direction = Direction::min, .value = {{sum_intervals}, mean_pinball}};
  static const Metric coverage{.name = "Coverage", .value = {{sum_intervals}, share_covered}};
  static const Metric width{
      .name = "IntervalWidth", .direction = Direction::min, .value = {{sum_intervals}, mean_width}};
  MetricList all = {&pinball, &coverage, &width};
  for (const Metric* metric : regression_metrics()) all.push_back(metric);
  return all;
}

}  // namespace trainctl
