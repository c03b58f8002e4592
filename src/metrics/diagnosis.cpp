#include "metrics/diagnosis.h"

#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "metrics/statistics.h"

namespace trainctl {
namespace {

// The precision-recall curve has a threshold every 1/64 of a logit, so its memory does not grow with the data.
constexpr std::int64_t bins_a_logit = 64;
constexpr std::int64_t largest_margin = 32;
constexpr std::int64_t margin_bins = 2 * largest_margin * bins_a_logit;
constexpr std::int64_t value_bins = 48;

void count_confusions(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor cells = batch.targets.mul(options.classes).add(batch.outputs.argmax(-1));
  add_counts(state, "confusions", cells, options.classes * options.classes);
}

/// By how much the positive class's logit passes the other, for each true class.
void count_margins(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor positive = batch.outputs.select(-1, options.positive_class);
  const Tensor margins = positive.sub(batch.outputs.select(-1, 1 - options.positive_class)).nan_to_num();
  const Tensor bins = margins.to(at::kDouble).add(largest_margin).mul(bins_a_logit).clamp(0, margin_bins - 1);
  add_counts(state, "margins", batch.targets.mul(margin_bins).add(bins.to(at::kLong)), 2 * margin_bins);
}

void keep_true_and_predicted(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  const std::int64_t samples = batch.targets.size(0);
  if (batch.targets.numel() != samples || batch.outputs.numel() != samples) return;
  const Tensor truths = batch.targets.flatten().to(at::kFloat);
  keep_samples(state, "true_and_predicted", at::stack({truths, batch.outputs.flatten().to(at::kFloat)}, 1));
}

std::vector<std::array<double, 2>> precision_recall_curve(std::span<const double> counts, std::int64_t positive) {
  const auto of_class = [&](std::int64_t label) { return counts.subspan(label * margin_bins, margin_bins); };
  const std::span<const double> positives = of_class(positive);
  const std::span<const double> negatives = of_class(1 - positive);
  double all_positives = 0;
  for (const double count : positives) all_positives += count;

  std::vector<std::array<double, 2>> curve;
  double hits = 0;
  double predicted = 0;
  for (std::size_t bin = margin_bins; bin-- > 0;) {
    hits += positives[bin];
    predicted += positives[bin] + negatives[bin];
    if (positives[bin] > 0) curve.push_back({hits / all_positives, hits / predicted});
  }
  return curve;
}

void bin_pairs(std::span<const float> pairs, Diagnostics& diagnostics) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const double value : pairs) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  if (low >= high) return;
  const auto bin_of = [&](double value) {
    return std::min(static_cast<std::int64_t>((value - low) / (high - low) * value_bins), value_bins - 1);
  };
  diagnostics.range = {low, high};
  diagnostics.histogram.resize(value_bins * value_bins);
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    ++diagnostics.histogram[(bin_of(pairs[i]) * value_bins) + bin_of(pairs[i + 1])];
  }
}

}  // namespace

std::vector<Statistic> diagnostic_statistics(const MetricList& metrics, const MetricOptions& options) {
  std::vector<Statistic> statistics;
  if (options.classes > 0 && options.classes <= most_confusion_classes) statistics.push_back(count_confusions);
  if (options.classes == 2) statistics.push_back(count_margins);
  const auto is_of_regression = [](const Metric* metric) {
    return !metric->part && is_among(metric->name, {"RMSE", "MAE", "R2", "MeanSquaredError"});
  };
  if (std::ranges::any_of(metrics, is_of_regression)) statistics.push_back(keep_true_and_predicted);
  return statistics;
}

Diagnostics diagnose(const MetricState& state, const MetricOptions& options) {
  Diagnostics diagnostics{.positive_class = options.positive_class};
  const auto& sums = state.sums_by_output;
  if (const auto counts = sums.find("confusions"); counts != sums.end()) {
    diagnostics.confusions.assign(counts->second.begin(), counts->second.end());
  }
  if (const auto counts = sums.find("margins"); counts != sums.end()) {
    diagnostics.precision_recall = precision_recall_curve(counts->second, options.positive_class);
  }
  if (const auto pairs = state.samples.find("true_and_predicted"); pairs != state.samples.end()) {
    bin_pairs(pairs->second, diagnostics);
  }
  return diagnostics;
}

}  // namespace trainctl
