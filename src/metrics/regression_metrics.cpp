#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "metrics/formulas.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

/// The sums that are kept for each of a sample's outputs.
enum MomentIndex : std::uint8_t { target_sum, target_squares, squared_errors, moment_count };

Tensor errors_of(const Scored& batch) { return batch.outputs.to(at::kDouble).sub(batch.targets); }
Tensor as_rows(const Tensor& values) { return values.reshape({values.size(0), -1}).to(at::kDouble); }

void sum_errors(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor errors = errors_of(batch).mul(options.scale);
  state.sums["RMSE"] += errors.square().sum().item<double>();
  state.sums["MAE"] += errors.abs().sum().item<double>();
}

void sum_moments(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  const Tensor rows = as_rows(batch.targets);
  const Tensor errors = as_rows(errors_of(batch));
  add_by_output(state, "moments", at::stack({rows.sum(0), rows.square().sum(0), errors.square().sum(0)}, 1));
}

/// For their median. Large targets, such as images, go without.
void keep_targets(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  constexpr std::int64_t most_kept_a_sample = 16;
  if (batch.targets.numel() <= most_kept_a_sample * batch.targets.size(0)) {
    keep_samples(state, "targets", batch.targets);
  }
}

void keep_pairs(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "pairs",
               at::stack({batch.outputs.flatten().to(at::kFloat), batch.targets.flatten().to(at::kFloat)}, 1));
}

void sum_binary_results(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  const Tensor targets = batch.targets.to(batch.outputs.scalar_type());
  const Tensor loss = at::binary_cross_entropy_with_logits(batch.outputs, targets, {}, {}, at::Reduction::Sum);
  state.sums["Accuracy"] += batch.outputs.gt(0).eq(targets.gt(0.5)).sum().item<double>();
  state.sums["CrossEntropy"] += loss.item<double>();
}

struct OutputSummary {
  double mean;
  double variance;
  double squared_error;
};

/// The mean of what `measure` makes of each output's summary.
double mean_over_outputs(const MetricState& state, const auto& measure) {
  const std::vector<double>& moments = state.sums_by_output.at("moments");
  const std::size_t width = moments.size() / moment_count;
  const double samples = state.sums.at("targets") / static_cast<double>(width);
  double total = 0;
  for (std::size_t output = 0; output < width; ++output) {
    const double* sums = &moments[output * moment_count];
    const double mean = sums[target_sum] / samples;
    const double variance = (sums[target_squares] / samples) - (mean * mean);
    const bool is_constant = variance <= 1e-14 * mean * mean;
    total += measure(OutputSummary{mean, is_constant ? 0 : variance, sums[squared_errors] / samples});
  }
  return total / static_cast<double>(width);
}

double mean_squared_error(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("RMSE"); }
double mean_absolute_error(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("MAE"); }
double binary_accuracy(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("Accuracy"); }
double binary_cross_entropy(const MetricState& state, const MetricOptions& /*options*/) {
  return state.mean("CrossEntropy");
}

template <auto Compute>
double root_of(const MetricState& state, const MetricOptions& options) {
  return std::sqrt(Compute(state, options));
}

double target_variance(const MetricState& state, const MetricOptions& options) {
  const double variance = mean_over_outputs(state, [](const OutputSummary& output) { return output.variance; });
  return options.scale * options.scale * variance;
}

/// As scikit-learn's, which gives a constant target 1 or 0.
double r_squared(const MetricState& state, const MetricOptions& /*options*/) {
  return mean_over_outputs(state, [](const OutputSummary& output) {
    if (output.variance > 0) return 1 - (output.squared_error / output.variance);
    return output.squared_error == 0 ? 1.0 : 0.0;
  });
}

double spearman_of(const MetricState& state, const MetricOptions& /*options*/) {
  return rank_correlation(state.samples.at("pairs"));
}

double mean_distance_from_median(const MetricState& state, const MetricOptions& options) {
  if (!state.samples.contains("targets")) return std::nan("");
  const std::vector<float>& targets = state.samples.at("targets");
  const std::size_t width = state.sums_by_output.at("moments").size() / moment_count;
  double total = 0;
  for (std::size_t output = 0; output < width; ++output) {
    std::vector<double> column;
    for (std::size_t i = output; i < targets.size(); i += width) column.push_back(targets[i]);
    std::ranges::sort(column);
    for (const double target : column) total += std::abs(target - column[column.size() / 2]);
  }
  return options.scale * (total / static_cast<double>(targets.size()));
}

template <auto OfShares>
double of_constant_probability(const MetricState& state, const MetricOptions& /*options*/) {
  return mean_over_outputs(
      state, [](const OutputSummary& output) { return OfShares(std::array{output.mean, 1 - output.mean}); });
}

}  // namespace

MetricList regression_metrics() {
  static const Metric rmse{.name = "RMSE",
                           .direction = Direction::min,
                           .value = {{sum_errors}, root_of<mean_squared_error>},
                           .baseline = {{sum_moments}, root_of<target_variance>}};
  static const Metric mae{.name = "MAE",
                          .direction = Direction::min,
                          .value = {{sum_errors}, mean_absolute_error},
                          .baseline = {{sum_moments, keep_targets}, mean_distance_from_median}};
  static const Metric r2{.name = "R2", .value = {{sum_moments}, r_squared}, .baseline = {{}, always_zero}};
  static const Metric mse{.name = "MeanSquaredError",
                          .direction = Direction::min,
                          .value = {{sum_errors}, mean_squared_error},
                          .baseline = {{sum_moments}, target_variance},
                          .is_for_text = true};
  static const Metric spearman{.name = "SpearmanCorrCoef",
                               .value = {{keep_pairs}, spearman_of},
                               .baseline = {{}, always_zero},
                               .memory = MetricMemory::number_per_sample,
                               .is_for_text = true};
  return {&rmse, &mae, &r2, &mse, &spearman};
}

MetricList probability_metrics() {
  static const Metric accuracy{.name = "Accuracy",
                               .value = {{sum_binary_results}, binary_accuracy},
                               .baseline = {{sum_moments}, of_constant_probability<largest_share>}};
  static const Metric cross_entropy{.name = "CrossEntropy",
                                    .direction = Direction::min,
                                    .value = {{sum_binary_results}, binary_cross_entropy},
                                    .baseline = {{sum_moments}, of_constant_probability<entropy_of>}};
  return {&accuracy, &cross_entropy};
}

}  // namespace trainctl
