#include <ATen/ops/cross_entropy_loss.h>

#include <algorithm>
#include <cmath>

#include "metrics/formulas.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void count_correct(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  state.sums["correct"] += batch.outputs.argmax(-1).eq(batch.targets).sum().item<double>();
}

void sum_cross_entropy(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  const Tensor terms = at::cross_entropy_loss(batch.outputs, batch.targets, {}, at::Reduction::None, ignored_target);
  state.sums["loss"] += terms.sum(at::kDouble).item<double>();
}

void count_classes(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  add_counts(state, "classes", batch.targets, batch.outputs.size(-1));
}

void keep_labels(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "labels", batch.targets);
}

void keep_predictions(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "predictions", batch.outputs.argmax(-1));
}

void keep_probabilities(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "probabilities", batch.outputs.softmax(-1));
}

double share_correct(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("correct"); }
double mean_loss(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("loss"); }

double share_of_commonest(const MetricState& state, const MetricOptions& /*options*/) {
  return largest_share(state.sums_by_output.at("classes"));
}

double class_entropy(const MetricState& state, const MetricOptions& /*options*/) {
  return entropy_of(state.sums_by_output.at("classes"));
}

template <auto Compute>
double exp_of(const MetricState& state, const MetricOptions& options) {
  return std::exp(Compute(state, options));
}

double share_of_class(const MetricState& state, std::int64_t label) {
  return state.sums_by_output.at("classes").at(static_cast<std::size_t>(label)) / state.sums.at("targets");
}

double share_of_positive(const MetricState& state, const MetricOptions& options) {
  return share_of_class(state, options.positive_class);
}

template <auto Positive>
double f1_of(const MetricState& state, const MetricOptions& options) {
  return f1_score(state.samples.at("labels"), state.samples.at("predictions"), options.classes, options.*Positive);
}

/// Always naming one class has a recall of 1 and a precision of its share.
template <auto Positive>
double constant_f1_of(const MetricState& state, const MetricOptions& options) {
  const auto f1_for = [](double share) { return 2 * share / (1 + share); };
  if (options.classes == 2) return f1_for(share_of_class(state, options.*Positive));
  const std::vector<double>& counts = state.sums_by_output.at("classes");
  const auto present = std::ranges::count_if(counts, [](double count) { return count > 0; });
  return f1_for(largest_share(counts)) / static_cast<double>(present);
}

double roc_area(const MetricState& state, const MetricOptions& options) {
  return area_under_roc(state.samples.at("labels"), state.samples.at("probabilities"), options.classes);
}

double matthews_of(const MetricState& state, const MetricOptions& options) {
  return matthews_correlation(state.samples.at("labels"), state.samples.at("predictions"), options.classes);
}

double precision_of_positive(const MetricState& state, const MetricOptions& options) {
  const std::vector<float>& labels = state.samples.at("labels");
  const std::vector<float>& probabilities = state.samples.at("probabilities");
  const auto positive = static_cast<std::size_t>(options.positive_class);
  std::vector<std::pair<float, bool>> samples(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    samples[i] = {probabilities[(2 * i) + positive], labels[i] == static_cast<float>(positive)};
  }
  return average_precision(std::move(samples));
}

}  // namespace

MetricList class_metrics(bool is_binary) {
  static const Metric accuracy{
      .name = "Accuracy", .value = {{count_correct}, share_correct}, .baseline = {{count_classes}, share_of_commonest}};
  static const Metric cross_entropy{.name = "CrossEntropy",
                                    .direction = Direction::min,
                                    .value = {{sum_cross_entropy}, mean_loss},
                                    .baseline = {{count_classes}, class_entropy}};
  static const Metric f1{.name = "F1",
                         .value = {{keep_labels, keep_predictions}, f1_of<&MetricOptions::positive_class>},
                         .baseline = {{count_classes}, constant_f1_of<&MetricOptions::positive_class>},
                         .memory = MetricMemory::number_per_sample};
  static const Metric auroc{.name = "AUROC",
                            .value = {{keep_labels, keep_probabilities}, roc_area},
                            .baseline = {{}, [](const MetricState&, const MetricOptions&) { return 0.5; }},
                            .memory = MetricMemory::number_per_sample_and_class};
  static const Metric matthews{.name = "MatthewsCorrCoef",
                               .value = {{keep_labels, keep_predictions}, matthews_of},
                               .baseline = {{}, always_zero},
                               .memory = MetricMemory::number_per_sample,
                               .is_for_text = true};
  static const Metric precision{.name = "AveragePrecision",
                                .value = {{keep_labels, keep_probabilities}, precision_of_positive},
                                .baseline = {{count_classes}, share_of_positive},
                                .memory = MetricMemory::number_per_sample_and_class};
  // Composer's BinaryF1Score is that of class 1, as GLUE defines it.
  static const Metric binary_f1{.name = "BinaryF1Score",
                                .value = {{keep_labels, keep_predictions}, f1_of<&MetricOptions::class_named_1>},
                                .baseline = {{count_classes}, constant_f1_of<&MetricOptions::class_named_1>},
                                .memory = MetricMemory::number_per_sample,
                                .is_for_text = true};
  if (is_binary) return {&accuracy, &cross_entropy, &f1, &auroc, &matthews, &precision, &binary_f1};
  return {&accuracy, &cross_entropy, &f1, &auroc, &matthews};
}

MetricList next_token_metrics() {
  static const Metric cross_entropy{.name = "HFCrossEntropy",
                                    .direction = Direction::min,
                                    .value = {{sum_cross_entropy}, mean_loss},
                                    .baseline = {{count_classes}, class_entropy},
                                    .is_for_text = true};
  static const Metric perplexity{.name = "Perplexity",
                                 .direction = Direction::min,
                                 .value = {{sum_cross_entropy}, exp_of<mean_loss>},
                                 .baseline = {{count_classes}, exp_of<class_entropy>},
                                 .is_for_text = true};
  return {&cross_entropy, &perplexity};
}

MetricList masked_token_metrics() {
  static const Metric cross_entropy{.name = "LanguageCrossEntropy",
                                    .direction = Direction::min,
                                    .value = {{sum_cross_entropy}, mean_loss},
                                    .baseline = {{count_classes}, class_entropy},
                                    .is_for_text = true};
  static const Metric accuracy{.name = "MaskedAccuracy",
                               .value = {{count_correct}, share_correct},
                               .baseline = {{count_classes}, share_of_commonest},
                               .is_for_text = true};
  return {&cross_entropy, &accuracy};
}

}  // namespace trainctl
