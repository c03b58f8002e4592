#include "nn/regression.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/stack.h>

#include <cmath>

#include "core/device.h"
#include "nn/class_metrics.h"
#include "nn/loss_sum.h"

namespace trainctl {

Tensor Regression::summed_loss(const Tensors& outputs, const Batch& batch) const {
  const Tensor values = outputs[0].reshape(batch.targets.sizes());
  const Tensor targets = beside(batch.targets, values).to(values.scalar_type());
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
  return {"RMSE", "MAE", "MeanSquaredError", "SpearmanCorrCoef"};
}

void Regression::tally(const Tensors& outputs, const Batch& batch, Tally& tally) const {
  const Tensor values = outputs[0].reshape(batch.targets.sizes());
  const Tensor targets = beside(batch.targets, values);
  tally.sums["targets"] += count_targets(batch);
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
  const auto sum = tally.sums.find(name == "MeanSquaredError" ? "RMSE" : name);
  if (sum == tally.sums.end()) return std::nan("");
  const double mean = sum->second / tally.sums.at("targets");
  return name == "RMSE" ? std::sqrt(mean) : mean;
}

}  // namespace trainctl
