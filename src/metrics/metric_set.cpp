#include "metrics/metric_set.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "metrics/diagnosis.h"

namespace trainctl {

MetricSet::MetricSet(MetricList metrics, const MetricOptions& options, Extras extras)
    : metrics_(std::move(metrics)), extras_(extras), parts_{{options}} {
  for (const MetricOptions& own : options.parts) parts_.push_back({own});
  for (Part& part : parts_) {
    if (!extras.chooses_thresholds) part.options.threshold_rule.reset();
  }
  for (const Metric* metric : metrics_) {
    std::vector<Statistic>& statistics = parts_.at(place_of(*metric)).statistics;
    const auto require = [&](const Estimate& estimate) {
      for (const Statistic statistic : estimate.statistics) {
        if (std::ranges::count(statistics, statistic) == 0) statistics.push_back(statistic);
      }
    };
    require(metric->value);
    if (extras.baselines) require(metric->baseline);
  }
  if (extras.diagnostics) {
    std::ranges::copy(diagnostic_statistics(metrics_, options), std::back_inserter(parts_[0].statistics));
  }
}

void MetricSet::Part::update(const Scored& batch) {
  state.sums["targets"] += batch.count;
  for (const Statistic statistic : statistics) statistic(batch, options, state);
}

void MetricSet::update(const Scored& batch) {
  parts_[0].update(batch);
  for (std::size_t part = 0; part < batch.parts.size(); ++part) parts_.at(part + 1).update(batch.parts[part]);
}

std::vector<MetricState*> MetricSet::states() {
  std::vector<MetricState*> states;
  states.reserve(parts_.size());
  for (Part& part : parts_) states.push_back(&part.state);
  return states;
}

void MetricSet::summarise() {
  std::vector<std::pair<Summary, std::size_t>> done;
  for (const Metric* metric : metrics_) {
    const std::pair summary(metric->value.summary, place_of(*metric));
    Part& part = parts_[summary.second];
    if (summary.first == nullptr || part.state.sums.empty() || std::ranges::count(done, summary) > 0) continue;
    done.emplace_back(summary).first(part.options, part.state);
  }
}

Metrics MetricSet::values() const {
  Metrics values;
  for (const Metric* metric : metrics_) {
    const auto& [options, statistics, state] = parts_[place_of(*metric)];
    values.emplace_back(metric->name, state.sums.empty() ? std::nan("") : metric->value.compute(state, options));
  }
  for (const Metric* metric : metrics_) {
    const auto& [options, statistics, state] = parts_[place_of(*metric)];
    if (!extras_.by_type || metric->by_type == nullptr || state.sums.empty()) continue;
    for (const auto& [type, value] : metric->by_type(state, options)) {
      values.emplace_back(cat(metric->name_by_type.empty() ? metric->name : metric->name_by_type, '_', type), value);
    }
  }
  return values;
}

Metrics MetricSet::baselines() const {
  Metrics values;
  for (const Metric* metric : metrics_) {
    const auto& [options, statistics, state] = parts_[place_of(*metric)];
    if (!extras_.baselines || state.sums.empty() || metric->baseline.compute == nullptr) continue;
    const double value = metric->baseline.compute(state, options);
    if (!std::isnan(value)) values.emplace_back(metric->name, value);
  }
  return values;
}

Diagnostics MetricSet::diagnostics() const { return diagnose(parts_[0].state, parts_[0].options); }

}  // namespace trainctl
