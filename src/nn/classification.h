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
  explicit Classification(std::int64_t classes, ScoreLayout layout = ScoreLayout::last,
                          std::vector<double> class_weights = {});

  /// From now on the loss asks of each class on its own whether it is the one, and sums over the classes.
  void use_binary_loss() { is_one_against_rest_ = true; }
  /// For a head whose first output is the class named 1, which is the one that BinaryF1Score is of.
  void reverse_ids() { output_of_id_1_ = 0; }

  double count_targets(const Batch& batch) const override;
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  Tensor predictions(const Tensors& outputs) const override { return scores(outputs).softmax(-1); }

  std::vector<std::string> metric_names() const override;
  void tally(const Tensors& outputs, const Batch& batch, Tally& tally) const override;
  double metric(std::string_view name, const Tally& tally) const override;
  double baseline(std::string_view name, const Tally& tally) const override;
  std::vector<std::string> training_metric_names() const override { return {"Accuracy"}; }

 private:
  /// [samples, targets a sample, classes]
  Tensor scores(const Tensors& outputs) const;

  std::int64_t classes_;
  ScoreLayout layout_;
  bool is_one_against_rest_ = false;
  std::int64_t output_of_id_1_ = 1;
  std::vector<double> class_weights_;
  Tensor weights_;
};

/// For a baseline: adds each target that is not ignored to its class's count in `tally.by_output`.
void count_classes(const Tensor& targets, std::int64_t classes, Tally& tally);

}  // namespace trainctl
