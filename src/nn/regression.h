#pragma once

#include "core/model.h"
#include "nn/loss.h"

namespace trainctl {

/// The first output against targets that are values. The batch has them standardised; metrics are in their own units.
/// Under binary cross-entropy the targets are probabilities, and the outputs their logits.
class Regression final : public Objective {
 public:
  Regression(Loss loss, double target_mean, double target_stddev)
      : loss_(loss), mean_(target_mean), stddev_(target_stddev) {}

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.targets.numel()); }
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  Tensor predictions(const Tensors& outputs) const override;

  std::vector<std::string> metric_names() const override;
  void tally(const Tensors& outputs, const Batch& batch, Tally& tally) const override;
  double metric(std::string_view name, const Tally& tally) const override;
  double baseline(std::string_view name, const Tally& tally) const override;
  std::vector<std::string> training_metric_names() const override { return {metric_names()[0]}; }

 private:
  Loss loss_;
  double mean_;
  double stddev_;
};

}  // namespace trainctl
