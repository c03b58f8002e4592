#include "objectives/quantile_regression.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "metrics/pinball.h"
#include "metrics/registry.h"
#include "objectives/loss_sum.h"
#include "objectives/predictions.h"
#include "objectives/target_units.h"

namespace trainctl {
namespace {

class QuantileRegression final : public Objective {
 public:
  QuantileRegression(TargetInfo target, std::vector<double> quantiles)
      : target_(std::move(target)),
        quantiles_(std::move(quantiles)),
        median_(std::ranges::find(quantiles_, 0.5) - quantiles_.begin()) {}

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.targets.numel()); }
  bool weighs_samples() const override { return true; }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    const Tensor values = widened(outputs[0]).reshape({batch.targets.size(0), -1});
    const Tensor targets = to_device_of(learnt_values(batch.targets, target_).reshape({-1, 1}), values);
    const NoAutocast exact;
    const Tensor terms = pinball_terms(values, targets, quantiles_).mean(1);
    return weighted_sum_of_loss(
        terms, batch, [&](std::int64_t reduction) { return reduction == at::Reduction::Sum ? terms.sum() : terms; });
  }

  MetricList metrics() const override { return quantile_metrics(); }
  MetricOptions metric_options() const override { return {.quantiles = quantiles_, .scale = scale_of_batch(target_)}; }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    const Tensor values = in_units_of_batch(ordered(outputs[0]), target_).to(at::kDouble);
    return {.outputs = values.select(1, median_).reshape(batch.targets.sizes()),
            .targets = batch.targets,
            .count = count_targets(batch),
            .named = {{"quantiles", values}}};
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& /*batch*/,
                                       bool with_probabilities) const override {
    const Tensor values =
        outputs.empty() ? at::empty({0, std::ssize(quantiles_)}) : in_own_units(ordered(outputs[0]), target_);
    PredictedColumns columns =
        value_columns(values.slice(1, median_, median_ + 1), with_probabilities, digits_for(target_));
    for (std::int64_t place = 0; const double quantile : quantiles_) {
      columns.push_back({cat("quantile_", quantile), numbers_in(values.select(1, place++)), digits_for(target_)});
    }
    return columns;
  }

  Assets export_files() const override { return {{"quantiles.json", cat('[', join(quantiles_, ", "), "]\n")}}; }

 private:
  /// On the host. Sorting quantiles that cross never makes them worse (Chernozhukov and others, 2010).
  static Tensor ordered(const Tensor& output) {
    return std::get<0>(output.cpu().reshape({output.size(0), -1}).sort(1));
  }

  TargetInfo target_;
  std::vector<double> quantiles_;
  std::int64_t median_;
};

}  // namespace

std::unique_ptr<Objective> quantile_regression(TargetInfo target, std::vector<double> quantiles) {
  return std::make_unique<QuantileRegression>(std::move(target), std::move(quantiles));
}

}  // namespace trainctl
