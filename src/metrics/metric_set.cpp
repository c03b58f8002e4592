#include "metrics/metric_set.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void count_confusions(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor cells = batch.targets.mul(options.classes).add(batch.outputs.argmax(-1));
  add_counts(state, "confusions", cells, options.classes * options.classes);
}

}  // namespace

MetricSet::MetricSet(MetricList metrics, const MetricOptions& options, Extras extras)
    : metrics_(std::move(metrics)), options_(options), extras_(extras) {
  const auto require = [&](const Estimate& estimate) {
    for (const Statistic statistic : estimate.statistics) {
      if (std::ranges::count(statistics_, statistic) == 0) statistics_.push_back(statistic);
    }
  };
  for (const Metric* metric : metrics_) {
    require(metric->value);
    if (extras.baselines) require(metric->baseline);
  }
  if (extras.confusions && options.classes > 0 && options.classes <= most_confusion_classes) {
    statistics_.push_back(count_confusions);
  }
}

void MetricSet::update(const Scored& batch) {
  state_.sums["targets"] += batch.count;
  for (const Statistic statistic : statistics_) statistic(batch, options_, state_);
}

void MetricSet::summarise() {
  if (state_.sums.empty()) return;
  std::vector<Summary> done = {nullptr};
  for (const Metric* metric : metrics_) {
    if (std::ranges::count(done, metric->value.summary) == 0) {
      done.emplace_back(metric->value.summary)(options_, state_);
    }
  }
}

Metrics MetricSet::values() const {
  Metrics values;
  for (const Metric* metric : metrics_) {
    values.emplace_back(metric->name, state_.sums.empty() ? std::nan("") : metric->value.compute(state_, options_));
  }
  for (const Metric* metric : metrics_) {
    if (!extras_.by_type || metric->by_type == nullptr || state_.sums.empty()) continue;
    for (const auto& [type, value] : metric->by_type(state_, options_)) {
      values.emplace_back(cat(metric->name_by_type.empty() ? metric->name : metric->name_by_type, '_', type), value);
    }
  }
  return values;
}

Metrics MetricSet::baselines() const {
  Metrics values;
  if (!extras_.baselines || state_.sums.empty()) return values;
  for (const Metric* metric : metrics_) {
    if (metric->baseline.compute == nullptr) continue;
    const double value = metric->baseline.compute(state_, options_);
    if (!std::isnan(value)) values.emplace_back(metric->name, value);
  }
  return values;
}

ConfusionCounts MetricSet::confusions() const {
  const auto counts = state_.sums_by_output.find("confusions");
  if (counts == state_.sums_by_output.end()) return {};
  return {counts->second.begin(), counts->second.end()};
}

}  // namespace trainctl
