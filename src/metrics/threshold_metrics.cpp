#include <algorithm>
#include <array>

#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

/// Of the class that the threshold is for.
struct Outcomes {
  double hits = 0;
  double false_alarms = 0;
  double positives = 0;
  double negatives = 0;

  double score(ThresholdRule rule) const {
    if (rule == ThresholdRule::f1) return 2 * hits / (hits + false_alarms + positives);
    if (rule == ThresholdRule::accuracy) return hits - false_alarms;
    return (hits / positives) - (false_alarms / negatives);
  }
};

void keep_decisions(const Scored& batch, const MetricOptions& options, MetricState& state) {
  keep_samples(state, "threshold_labels", batch.targets);
  keep_samples(state, "threshold_probabilities", batch.outputs.softmax(-1).select(1, options.threshold_class));
}

/// Halfway between two neighbouring probabilities. Of equally good ones it is the highest. Data of one class tells
/// nothing, and leaves it as it is.
double best_threshold(const MetricState& state, const MetricOptions& options) {
  const std::vector<float>& labels = state.samples.at("threshold_labels");
  const std::vector<float>& probabilities = state.samples.at("threshold_probabilities");
  std::vector<std::pair<double, bool>> ranked;
  Outcomes above;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (std::isnan(probabilities[i])) return options.threshold;
    const bool is_positive = labels[i] == static_cast<float>(options.threshold_class);
    ranked.emplace_back(probabilities[i], is_positive);
    ++(is_positive ? above.positives : above.negatives);
  }
  if (above.positives == 0 || above.negatives == 0) return options.threshold;
  std::ranges::sort(ranked, std::greater{});
  const ThresholdRule rule = options.threshold_rule.value();
  double best = above.score(rule);
  double threshold = (ranked[0].first + 1) / 2;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    ++(ranked[i].second ? above.hits : above.false_alarms);
    const double next = i + 1 < ranked.size() ? ranked[i + 1].first : 0;
    if (next == ranked[i].first || above.score(rule) <= best) continue;
    best = above.score(rule);
    threshold = (ranked[i].first + next) / 2;
  }
  return threshold;
}

/// Replaces what the other metrics of classes have made of the larger probability.
void apply_threshold(const MetricOptions& options, MetricState& state) {
  const double threshold = options.threshold_rule ? best_threshold(state, options) : options.threshold;
  const std::vector<float>& labels = state.samples.at("threshold_labels");
  const std::vector<float>& probabilities = state.samples.at("threshold_probabilities");
  std::vector<float> predictions(labels.size());
  std::vector<double> confusions(4);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::int64_t guess = probabilities[i] > threshold ? options.threshold_class : 1 - options.threshold_class;
    predictions[i] = static_cast<float>(guess);
    ++confusions.at(static_cast<std::size_t>((2 * labels[i]) + predictions[i]));
  }
  state.sums["threshold"] = threshold;
  state.sums["correct"] = confusions[0] + confusions[3];
  state.samples["predictions"] = std::move(predictions);
  state.sums_by_output["confusions"] = std::move(confusions);
}

/// The hits of the positive class, as a share of its predictions or of its samples. 0 if there are none.
template <bool OfPredictions>
double share_of_hits(const MetricState& state, const MetricOptions& options) {
  const std::vector<double>& confusions = state.sums_by_output.at("confusions");
  const auto positive = static_cast<std::size_t>(options.positive_class);
  const double hits = confusions[3 * positive];
  const double misses = OfPredictions ? confusions[2 - positive] : confusions[1 + positive];
  return hits > 0 ? hits / (hits + misses) : 0;
}

double threshold_of(const MetricState& state, const MetricOptions& /*options*/) { return state.sums.at("threshold"); }

std::vector<Metric> make_threshold_metrics() {
  std::vector<Metric> metrics;
  for (const Metric* metric : class_metrics(true)) metrics.push_back(*metric);
  metrics.push_back({.name = "Precision", .value = {.compute = share_of_hits<true>}});
  metrics.push_back({.name = "Recall", .value = {.compute = share_of_hits<false>}});
  metrics.push_back({.name = threshold_metric, .value = {.compute = threshold_of}, .is_required = true});
  for (Metric& metric : metrics) {
    metric.value.statistics.push_back(keep_decisions);
    metric.value.summary = apply_threshold;
  }
  return metrics;
}

}  // namespace

MetricList threshold_metrics() {
  static const std::vector<Metric> metrics = make_threshold_metrics();
  MetricList list;
  for (const Metric& metric : metrics) list.push_back(&metric);
  return list;
}

}  // namespace trainctl
