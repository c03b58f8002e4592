#pragma once

#include "core/model.h"

namespace trainctl {

/// Where the first output has its class scores.
enum class ScoreLayout : std::uint8_t {
  last,      ///< Along its last dimension.
  channels,  ///< Along dimension 1, as in segmentation.
  single,    ///< One score, for the second of two classes.
};

/// Cross-entropy. A target of -100 is left out of everything. `class_weights` weigh the loss, but not the metrics.
class Classification final : public Objective {
 public:
  explicit Classification(ScoreLayout layout = ScoreLayout::last, std::vector<double> class_weights = {});

  double count_targets(const Batch& batch) const override;
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  Tensor predictions(const Tensors& outputs) const override { return scores(outputs).softmax(-1); }

  std::vector<std::string> metric_names() const override { return {"Accuracy", "CrossEntropy", "F1", "AUROC"}; }
  void tally(const Tensors& outputs, const Batch& batch, Tally& tally) const override;
  double metric(std::string_view name, const Tally& tally) const override;
  std::vector<std::string> training_metric_names() const override { return {"Accuracy"}; }

 private:
  /// [samples, targets a sample, classes]
  Tensor scores(const Tensors& outputs) const;

  ScoreLayout layout_;
  std::vector<double> class_weights_;
  Tensor weights_;
};

}  // namespace trainctl
