#pragma once

#include "core/objective.h"
#include "core/target_info.h"
#include "objectives/decision_threshold.h"

namespace trainctl {

/// Where the first output has its class scores.
enum class ScoreLayout : std::uint8_t {
  last,      ///< Along its last dimension.
  channels,  ///< Along dimension 1, as in segmentation.
  single,    ///< One score, for the second of two classes.
};

/// Cross-entropy. A target of -100 is left out of everything.
class Classification final : public Objective {
 public:
  struct Options {
    std::int64_t classes = 0;  ///< That the model scores, which may be more than the targets have.
    ScoreLayout layout = ScoreLayout::last;
    std::vector<double> class_weights;  ///< They weigh the loss, but not the metrics.
    bool is_one_vs_rest = false;
    DecisionThreshold threshold;
  };

  Classification(TargetInfo target, Options options);

  double count_targets(const Batch& batch) const override;
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  bool weighs_samples() const override { return true; }
  /// What each target that `score` keeps weighs in the loss. Undefined if they all weigh 1.
  Tensor target_weights(const Batch& batch) const;

  void calibrate(const Calibration& calibration) override;
  bool set_threshold(double threshold) override;

  std::vector<const Metric*> metrics() const override;
  std::vector<const Metric*> training_metrics() const override;
  MetricOptions metric_options() const override;
  Scored score(const Tensors& outputs, const Batch& batch) const override;

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override;
  Assets export_files() const override;

 private:
  /// [samples, targets a sample, classes]
  Tensor scores(const Tensors& outputs) const;
  bool has_two_classes() const { return classes_ == 2 && target_.shape.empty(); }
  double chosen_threshold() const;

  TargetInfo target_;
  std::int64_t classes_;
  ScoreLayout layout_;
  bool is_one_vs_rest_;
  DecisionThreshold threshold_;
  std::int64_t positive_class_ = 1;
  std::vector<double> class_weights_;
  Tensor weights_;
};

}  // namespace trainctl
