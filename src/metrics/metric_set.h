#pragma once

#include "core/diagnostics.h"
#include "core/objective.h"
#include "metrics/metric.h"

namespace trainctl {

/// Measures some metrics on batch after batch.
class MetricSet {
 public:
  struct Extras {
    bool baselines = false;
    bool diagnostics = false;
    bool by_type = false;
    bool chooses_thresholds = false;
  };

  MetricSet(MetricList metrics, const MetricOptions& options, Extras extras);

  void update(const Scored& batch);
  /// That of the whole, and then those of its parts.
  std::vector<MetricState*> states();

  /// Once, after the last batch and after the merge over ranks.
  void summarise();

  /// By name. They are NaN before any batch.
  Metrics values() const;
  /// Those that exist, if they were asked for.
  Metrics baselines() const;
  /// Empty unless they were asked for.
  Diagnostics diagnostics() const;

 private:
  struct Part {
    MetricOptions options;
    std::vector<Statistic> statistics;
    MetricState state;

    void update(const Scored& batch);
  };

  static std::size_t place_of(const Metric& metric) { return metric.part ? *metric.part + 1 : 0; }

  MetricList metrics_;
  Extras extras_;
  std::vector<Part> parts_;  ///< The whole comes first.
};

}  // namespace trainctl
