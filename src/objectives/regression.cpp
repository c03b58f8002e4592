#include "objectives/regression.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "config/checker.h"
#include "core/device.h"
#include "metrics/registry.h"
#include "objectives/kinds.h"
#include "objectives/loss_sum.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"
#include "objectives/quantile_regression.h"

namespace trainctl {
namespace {

/// One of them may be flat. Otherwise a reshape would pair the wrong values.
bool can_stand_for(std::vector<std::int64_t> output, std::vector<std::int64_t> target) {
  std::erase(output, 1);
  std::erase(target, 1);
  return output == target || (std::min(output.size(), target.size()) < 2 &&
                              c10::multiply_integers(output) == c10::multiply_integers(target));
}

struct RegressionHparams final : ObjectiveHparams {
  static constexpr std::string_view key = "regression";
  static constexpr std::string_view summary = "A number, or an array of numbers, for each sample.";

  std::optional<Loss> loss;
  std::vector<double> quantiles;

  void describe(Fields& f) override {
    f("loss", loss, "Default: mse. binary_cross_entropy takes arrays of targets from 0 to 1.");
    f("quantiles", quantiles, "Predict these, such as [0.05, 0.95] for an interval. The median is always among them.",
      {.above = 0, .below = 1, .since = 2});
  }

  void resolve(Checker& check) override {
    if (quantiles.empty()) return;
    if (loss) check.fail("loss", "quantiles are learnt by the pinball loss; remove this key");
    quantiles.push_back(0.5);
    std::ranges::sort(quantiles);
    quantiles.erase(std::ranges::unique(quantiles).begin(), quantiles.end());
  }

  TargetKind targets() const override { return TargetKind::values; }
  bool can_be_head() const override { return true; }
  MetricList possible_metrics() const override {
    if (!quantiles.empty()) return quantile_metrics();
    MetricList all = regression_metrics();
    for (const Metric* metric : probability_metrics()) all.push_back(metric);
    return all;
  }
  LossSettings loss_settings(const LossSettings& of_model) const override { return of_model.with({.loss = loss}); }

  Head head(const TargetInfo& target, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    return {.outputs = quantiles.empty() ? c10::multiply_integers(target.shape) : std::ssize(quantiles),
            .problem_type = "regression"};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* /*training_data*/) const override {
    if (!quantiles.empty()) return build_quantiles(data.target, output);
    const Loss chosen = output.loss.loss.value_or(Loss::mse);
    const bool is_scaled = data.kind == DataKind::table || data.target.is_scaled();
    if (chosen == Loss::cross_entropy || (chosen == Loss::binary_cross_entropy && is_scaled) ||
        output.loss.has_class_weights()) {
      throw BadKey(
          output.loss.has_class_weights() ? "class_weights" : "loss",
          "is for classes, but the targets are numbers; leave it out, or set the data's task to classification");
    }
    require_output_for_each(data.target, output.shape);
    return std::make_unique<Regression>(data.target, chosen);
  }

  std::unique_ptr<Objective> build_quantiles(const TargetInfo& target, const ModelOutput& output) const {
    if (!output.loss.is_default()) {
      throw BadKey("", "quantiles are learnt by the pinball loss; leave loss and class_weights out");
    }
    if (c10::multiply_integers(target.shape) != 1) {
      throw BadKey("quantiles", "are for one number a sample, but the targets have shape ", shape_text(target.shape),
                   "; remove them");
    }
    if (c10::multiply_integers(output.shape) != std::ssize(quantiles)) {
      throw BadKey("", "gives ", shape_text(output.shape), " for a sample, but the quantiles ", join(quantiles, ", "),
                   " need one output each; change its last layers");
    }
    return quantile_regression(target, quantiles);
  }
};

}  // namespace

Kind objectives::regression() { return kind<RegressionHparams>(); }

void require_output_for_each(const TargetInfo& target, const std::vector<std::int64_t>& output) {
  if (can_stand_for(output, target.shape)) return;
  throw BadKey("", "gives ", shape_text(output), " for a sample, but the targets have shape ", shape_text(target.shape),
               "; change its last layers");
}

Tensor Regression::summed_loss(const Tensors& outputs, const Batch& batch) const {
  const Tensor values = outputs[0].reshape(batch.targets.sizes());
  const Tensor targets = to_device_of(learnt_values(batch.targets, target_), values).to(values.scalar_type());
  return weighted_sum_of_loss(values, batch, [&](std::int64_t reduction) {
    switch (loss_) {
      case Loss::mae: return at::l1_loss(values, targets, reduction);
      case Loss::huber: return at::huber_loss(values, targets, reduction);
      case Loss::binary_cross_entropy: return at::binary_cross_entropy_with_logits(values, targets, {}, {}, reduction);
      default: return at::mse_loss(values, targets, reduction);
    }
  });
}

MetricList Regression::metrics() const {
  return loss_ == Loss::binary_cross_entropy ? probability_metrics() : regression_metrics();
}

Scored Regression::score(const Tensors& outputs, const Batch& batch) const {
  return {.outputs = in_units_of_batch(outputs[0].reshape(batch.targets.sizes()), target_),
          .targets = to_device_of(batch.targets, outputs[0]),
          .count = count_targets(batch)};
}

std::vector<PredictedColumn> Regression::predict(const Tensors& outputs, const Batch& /*batch*/,
                                                 bool with_probabilities) const {
  if (outputs.empty()) return value_columns(at::empty({0, c10::multiply_integers(target_.shape)}), with_probabilities);
  const Tensor values = outputs[0].reshape({outputs[0].size(0), -1}).to(at::kCPU, at::kDouble);
  if (loss_ == Loss::binary_cross_entropy) return value_columns(values.sigmoid(), with_probabilities);
  return value_columns(in_own_units(values, target_), with_probabilities, digits_for(target_));
}

Assets Regression::export_files() const {
  return loss_ == Loss::binary_cross_entropy ? Assets{{"activation.json", "\"sigmoid\"\n"}} : Assets();
}

}  // namespace trainctl
