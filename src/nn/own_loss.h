#pragma once

#include "core/model.h"

namespace trainctl {

/// For a model whose last output is its own loss, a mean over the batch.
class OwnLoss final : public Objective {
 public:
  /// `measure` reads the first output, for predictions and further metrics. It is null if that output does not suit the
  /// targets.
  /// With `is_added`, the model's loss is a penalty beside that of `measure`.
  explicit OwnLoss(std::unique_ptr<Objective> measure, bool is_added = false)
      : measure_(std::move(measure)), is_added_(is_added) {}

  double count_targets(const Batch& batch) const override;
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  Tensor predictions(const Tensors& outputs) const override;

  std::vector<std::string> metric_names() const override;
  void tally(const Tensors& outputs, const Batch& batch, Tally& tally) const override;
  double metric(std::string_view name, const Tally& tally) const override;
  double baseline(std::string_view name, const Tally& tally) const override;
  std::vector<std::string> training_metric_names() const override;

 private:
  std::unique_ptr<Objective> measure_;
  bool is_added_;
};

}  // namespace trainctl
