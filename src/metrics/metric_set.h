#pragma once

#include "core/confusion.h"
#include "core/objective.h"
#include "metrics/metric.h"

namespace trainctl {

/// Measures some metrics on batch after batch.
class MetricSet {
 public:
  struct Extras {
    bool baselines = false;
    bool confusions = false;
    bool by_type = false;
  };

  MetricSet(MetricList metrics, const MetricOptions& options, Extras extras);

  void update(const Scored& batch);
  MetricState& state() { return state_; }

  /// Once, after the last batch and after the merge over ranks.
  void summarise();

  /// By name. They are NaN before any batch.
  Metrics values() const;
  /// Those that exist, if they were asked for.
  Metrics baselines() const;
  /// Empty unless they were asked for and there are classes, but not too many.
  ConfusionCounts confusions() const;

 private:
  MetricList metrics_;
  MetricOptions options_;
  Extras extras_;
  std::vector<Statistic> statistics_;
  MetricState state_;
};

}  // namespace trainctl
