#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/hooks.h"
#include "core/state.h"
#include "core/strategy.h"
#include "data/loading/loader.h"
#include "metrics/metric.h"

namespace trainctl {

struct Evaluator {
  std::string label;
  Loader loader;
  MetricList metrics;
  std::int64_t positive_class = 1;
  std::optional<Loader> corpus;
  bool gives_types = false;  ///< Whether metrics of entities are also given for each type.
};

/// The keys of the metrics that they give.
std::vector<std::string> metric_keys(const std::vector<Evaluator>& evaluators);

/// Runs every evaluator, then records and publishes the metrics, and the first time those of a constant guess. If
/// `should_stop` cuts it short, it records nothing and returns false.
bool evaluate(State& state, Hooks& hooks, const Strategy& strategy, std::vector<Evaluator>& evaluators, LogLevel level,
              const std::function<bool()>& should_stop);

/// Measures the model on `state.batch`, adds that to `sums`, and records the training metrics so far.
void measure_training_batch(State& state, Hooks& hooks, const Strategy& strategy, Numbers& sums);

}  // namespace trainctl
