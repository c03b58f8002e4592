#pragma once

#include "core/loss_settings.h"
#include "core/objective.h"
#include "core/target_info.h"
#include "objectives/target_units.h"

namespace trainctl {

/// The first output against numbers. Metrics and predictions are in their own units.
/// Under binary cross-entropy the targets are probabilities, and the outputs their logits.
class Regression final : public Objective {
 public:
  Regression(TargetInfo target, Loss loss) : target_(std::move(target)), loss_(loss) {}

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.targets.numel()); }
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  bool weighs_samples() const override { return true; }

  std::vector<const Metric*> metrics() const override;
  MetricOptions metric_options() const override { return {.scale = scale_of_batch(target_)}; }
  Scored score(const Tensors& outputs, const Batch& batch) const override;

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override;
  Assets export_files() const override;

 private:
  TargetInfo target_;
  Loss loss_;
};

/// Throws BadKey unless an output of this shape can stand for a sample's targets.
void require_output_for_each(const TargetInfo& target, const std::vector<std::int64_t>& output);

}  // namespace trainctl
