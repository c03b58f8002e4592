#include "nn/regression.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

#include "core/device.h"
#include "nn/class_metrics.h"
#include "nn/loss_sum.h"

namespace trainctl {
namespace {

/// The sums that `Tally::by_output` holds for each of a sample's values.
enum Moment : std::uint8_t { sum, squares, squared_errors, moments };

void add_moments(const Tensor& targets, const Tensor& errors, Tally& tally) {
  const Tensor rows = targets.reshape({targets.size(0), -1}).to(at::kDouble);
  const Tensor sums =
      at::stack({rows.sum(0), rows.square().sum(0), errors.reshape(rows.sizes()).square().sum(0)}, 1).cpu();
  tally.by_output.resize(static_cast<std::size_t>(sums.numel()));
  for (std::size_t i = 0; i < tally.by_output.size(); ++i) tally.by_output[i] += sums.const_data_ptr<double>()[i];

  constexpr std::int64_t most_kept_a_sample = 16;
  if (!tally.wants_baseline || rows.size(1) > most_kept_a_sample) return;
  const Tensor kept = rows.to(at::kFloat).cpu().contiguous();
  tally.targets.insert(tally.targets.end(), kept.const_data_ptr<float>(), kept.const_data_ptr<float>() + kept.numel());
}

struct ValueSummary {
  double mean;
  double variance;
  double squared_error;
};

/// The mean of what `measure` makes of each value's summary.
double mean_over_values(const Tally& tally, const auto& measure) {
  if (tally.by_output.empty()) return std::nan("");
  const std::size_t width = tally.by_output.size() / moments;
  const double samples = tally.sums.at("targets") / static_cast<double>(width);
  double total = 0;
  for (std::size_t value = 0; value < width; ++value) {
    const double* sums = &tally.by_output[value * moments];
    const double mean = sums[sum] / samples;
    const double variance = (sums[squares] / samples) - (mean * mean);
    const bool is_constant = variance <= 1e-14 * mean * mean;
    total += measure(ValueSummary{mean, is_constant ? 0 : variance, sums[squared_errors] / samples});
  }
  return total / static_cast<double>(width);
}

/// As scikit-learn's, which gives a constant target 1 or 0.
double r_squared(const ValueSummary& value) {
  if (value.variance > 0) return 1 - (value.squared_error / value.variance);
  return value.squared_error == 0 ? 1 : 0;
}

double mean_distance_from_median(const Tally& tally) {
  const std::size_t width = tally.by_output.size() / moments;
  double total = 0;
  for (std::size_t value = 0; value < width && !tally.targets.empty(); ++value) {
    std::vector<double> column;
    for (std::size_t i = value; i < tally.targets.size(); i += width) column.push_back(tally.targets[i]);
    std::ranges::sort(column);
    for (const double target : column) total += std::abs(target - column[column.size() / 2]);
  }
  return total / static_cast<double>(tally.targets.size());
}

}  // namespace

Tensor Regression::summed_loss(const Tensors& outputs, const Batch& batch) const {
  const Tensor values = outputs[0].reshape(batch.targets.sizes());
  const Tensor targets = to_device_of(batch.targets, values).to(values.scalar_type());
  return sum_of_loss(values, [&](std::int64_t reduction) {
    switch (loss_) {
      case Loss::mae: return at::l1_loss(values, targets, reduction);
      case Loss::huber: return at::huber_loss(values, targets, reduction);
      case Loss::binary_cross_entropy: return at::binary_cross_entropy_with_logits(values, targets, {}, {}, reduction);
      default: return at::mse_loss(values, targets, reduction);
    }
  });
}

Tensor Regression::predictions(const Tensors& outputs) const {
  const Tensor values = outputs[0].reshape({outputs[0].size(0), -1}).to(at::kDouble);
  return loss_ == Loss::binary_cross_entropy ? values.sigmoid() : values.mul(stddev_).add(mean_);
}

std::vector<std::string> Regression::metric_names() const {
  if (loss_ == Loss::binary_cross_entropy) return {"Accuracy", "CrossEntropy"};
  return {"RMSE", "MAE", "R2", "MeanSquaredError", "SpearmanCorrCoef"};
}

void Regression::tally(const Tensors& outputs, const Batch& batch, Tally& tally) const {
  const Tensor values = outputs[0].reshape(batch.targets.sizes());
  const Tensor targets = to_device_of(batch.targets, values);
  tally.sums["targets"] += count_targets(batch);
  const bool wants_r2 = std::ranges::count(tally.wanted, "R2") > 0;
  if (wants_r2 || tally.wants_baseline) add_moments(targets, values.to(at::kDouble).sub(targets), tally);
  if (loss_ == Loss::binary_cross_entropy) {
    tally.sums["Accuracy"] += values.gt(0).eq(targets.gt(0.5)).sum().item<double>();
    tally.sums["CrossEntropy"] += summed_loss(outputs, batch).item<double>();
    return;
  }
  const Tensor errors = values.to(at::kDouble).sub(targets).mul(stddev_);
  tally.sums["RMSE"] += errors.square().sum().item<double>();
  tally.sums["MAE"] += errors.abs().sum().item<double>();
  if (std::ranges::none_of(tally.wanted, needs_every_sample)) return;
  const Tensor pairs = at::stack({values.flatten().to(at::kFloat), targets.flatten()}, 1).cpu();
  tally.values.insert(tally.values.end(), pairs.const_data_ptr<float>(), pairs.const_data_ptr<float>() + pairs.numel());
}

double Regression::metric(std::string_view name, const Tally& tally) const {
  if (name == "SpearmanCorrCoef") return rank_correlation(tally.values);
  if (name == "R2") return mean_over_values(tally, r_squared);
  const auto total = tally.sums.find(name == "MeanSquaredError" ? "RMSE" : name);
  if (total == tally.sums.end()) return std::nan("");
  const double mean = total->second / tally.sums.at("targets");
  return name == "RMSE" ? std::sqrt(mean) : mean;
}

double Regression::baseline(std::string_view name, const Tally& tally) const {
  if (loss_ == Loss::binary_cross_entropy) {
    return mean_over_values(tally, [&](const ValueSummary& value) {
      const std::array shares = {value.mean, 1 - value.mean};
      return name == "Accuracy" ? largest_share(shares) : entropy_of(shares);
    });
  }
  if (name == "R2" || name == "SpearmanCorrCoef") return 0;
  if (name == "MAE") return stddev_ * mean_distance_from_median(tally);
  const double variance = mean_over_values(tally, [](const ValueSummary& value) { return value.variance; });
  return name == "RMSE" ? stddev_ * std::sqrt(variance) : stddev_ * stddev_ * variance;
}

}  // namespace trainctl
