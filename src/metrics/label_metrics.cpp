#include <ATen/ops/stack.h>

#include <algorithm>
#include <numeric>

#include "metrics/formulas.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

// As in scikit-learn, a label that is neither present nor predicted counts as 0 in a macro average.

/// For each label: how often it is rightly predicted, how often it is predicted, and how often it is present.
Tensor label_counts(const Scored& batch, const MetricOptions& options) {
  const Tensor is_predicted = batch.outputs.sigmoid().gt(options.threshold);
  const Tensor is_present = batch.targets.gt(0.5);
  return at::stack({is_predicted.logical_and(is_present).sum(0), is_predicted.sum(0), is_present.sum(0)});
}

void sum_label_counts(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor totals = label_counts(batch, options).sum(1).cpu();
  state.sums["label_hits"] += totals[0].item<double>();
  state.sums["label_mentions"] += totals[1].item<double>() + totals[2].item<double>();
}

void count_by_label(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor counts = label_counts(batch, options);
  add_by_output(state, "hits", counts[0]);
  add_by_output(state, "predicted", counts[1]);
  add_by_output(state, "present", counts[2]);
}

void keep_label_scores(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "label_probabilities", batch.outputs.sigmoid());
  keep_samples(state, "label_presence", batch.targets.gt(0.5));
}

double f1_from(double hits, double mentions) { return mentions > 0 ? 2 * hits / mentions : 0; }
double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double micro_f1_of(const MetricState& state, const MetricOptions& /*options*/) {
  return f1_from(state.sums.at("label_hits"), state.sums.at("label_mentions"));
}

double macro_f1_of(const MetricState& state, const MetricOptions& /*options*/) {
  const auto& counts = state.sums_by_output;
  std::vector<double> scores = counts.at("hits");
  for (std::size_t label = 0; label < scores.size(); ++label) {
    scores[label] = f1_from(scores[label], counts.at("predicted")[label] + counts.at("present")[label]);
  }
  return mean_of(scores);
}

/// Of every `step`th entry from `first` on, each scored by `score_of`. It is 0 if none is present.
double precision_over(const MetricState& state, std::size_t first, std::size_t step, const auto& score_of) {
  const std::vector<float>& presence = state.samples.at("label_presence");
  std::vector<std::pair<float, bool>> entries;
  for (std::size_t i = first; i < presence.size(); i += step) entries.emplace_back(score_of(i), presence[i] > 0);
  const bool has_any = std::ranges::any_of(entries, [](const auto& entry) { return entry.second; });
  return has_any ? average_precision(std::move(entries)) : 0;
}

double micro_average_precision(const MetricState& state, const MetricOptions& /*options*/) {
  const std::vector<float>& probabilities = state.samples.at("label_probabilities");
  return precision_over(state, 0, 1, [&](std::size_t i) { return probabilities[i]; });
}

double macro_average_precision(const MetricState& state, const MetricOptions& /*options*/) {
  const std::vector<float>& probabilities = state.samples.at("label_probabilities");
  std::vector<double> scores(state.sums_by_output.at("present").size());
  for (std::size_t label = 0; label < scores.size(); ++label) {
    scores[label] = precision_over(state, label, scores.size(), [&](std::size_t i) { return probabilities[i]; });
  }
  return mean_of(scores);
}

/// The share of the samples that has each label.
std::vector<double> label_shares(const MetricState& state) {
  std::vector<double> shares = state.sums_by_output.at("present");
  const double samples = state.sums.at("targets") / static_cast<double>(shares.size());
  for (double& share : shares) share /= samples;
  return shares;
}

double mean_label_share(const MetricState& state, const MetricOptions& /*options*/) {
  return mean_of(label_shares(state));
}

/// Every label is predicted for every sample.
double constant_macro_f1(const MetricState& state, const MetricOptions& /*options*/) {
  std::vector<double> scores = label_shares(state);
  for (double& score : scores) score = f1_from(score, score + 1);
  return mean_of(scores);
}

/// The best number of the commonest labels is predicted for every sample.
double constant_micro_f1(const MetricState& state, const MetricOptions& /*options*/) {
  std::vector<double> shares = label_shares(state);
  std::ranges::sort(shares, std::greater{});
  double mentions = std::reduce(shares.begin(), shares.end());
  double hits = 0;
  double best = 0;
  for (const double share : shares) {
    hits += share;
    mentions += 1;
    best = std::max(best, f1_from(hits, mentions));
  }
  return best;
}

/// Labels are ranked by how common they are.
double constant_micro_precision(const MetricState& state, const MetricOptions& /*options*/) {
  const std::vector<double>& counts = state.sums_by_output.at("present");
  return precision_over(state, 0, 1, [&](std::size_t i) { return static_cast<float>(counts[i % counts.size()]); });
}

}  // namespace

MetricList label_metrics() {
  static const Metric micro_f1{
      .name = "MicroF1", .value = {{sum_label_counts}, micro_f1_of}, .baseline = {{count_by_label}, constant_micro_f1}};
  static const Metric macro_f1{
      .name = "MacroF1", .value = {{count_by_label}, macro_f1_of}, .baseline = {{count_by_label}, constant_macro_f1}};
  static const Metric micro_precision{.name = "MicroAveragePrecision",
                                      .value = {{keep_label_scores}, micro_average_precision},
                                      .baseline = {{count_by_label, keep_label_scores}, constant_micro_precision},
                                      .memory = MetricMemory::number_per_sample_and_class};
  static const Metric macro_precision{.name = "MacroAveragePrecision",
                                      .value = {{count_by_label, keep_label_scores}, macro_average_precision},
                                      .baseline = {{count_by_label}, mean_label_share},
                                      .memory = MetricMemory::number_per_sample_and_class};
  const Metric* cross_entropy = probability_metrics().back();
  return {&micro_f1, &macro_f1, &micro_precision, &macro_precision, cross_entropy};
}

}  // namespace trainctl
