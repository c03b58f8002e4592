#include "objectives/returned_loss.h"

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include "base/error.h"
#include "metrics/registry.h"
#include "nn/transformer/scored_rows.h"
#include "objectives/named_outputs.h"
#include "objectives/predictions.h"

namespace trainctl {
namespace {

/// For a model whose last output is its own loss, a mean over the batch.
class WithReturnedLoss final : public Objective {
 public:
  /// With `is_added`, the model's loss is a penalty beside that of `measure`.
  WithReturnedLoss(TargetInfo target, std::unique_ptr<Objective> measure, bool is_added)
      : target_(std::move(target)), measure_(std::move(measure)), is_added_(is_added) {}

  double count_targets(const Batch& batch) const override {
    return measure_ ? measure_->count_targets(batch) : static_cast<double>(batch.size());
  }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    const double count = count_targets(batch);
    // The mean over no targets is NaN.
    const Tensor own = count > 0 ? outputs.back().mul(count) : outputs.back().nan_to_num().mul(0);
    return is_added_ ? own.add(measure_->summed_loss(outputs, batch)) : own;
  }

  bool takes_loss_from_model() const override { return true; }
  bool weighs_samples() const override { return is_added_ && measure_->weighs_samples(); }

  void calibrate(const Calibration& calibration) override {
    if (measure_) measure_->calibrate(calibration);
  }
  bool set_threshold(double threshold) override { return measure_ && measure_->set_threshold(threshold); }

  MetricList metrics() const override {
    MetricList all = measure_ ? measure_->metrics() : MetricList();
    all.push_back(own_loss_metrics().front());
    return all;
  }

  MetricList training_metrics() const override { return measure_ ? measure_->training_metrics() : metrics(); }
  MetricOptions metric_options() const override { return measure_ ? measure_->metric_options() : MetricOptions(); }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    Scored scored = measure_ ? measure_->score(outputs, batch) : Scored();
    scored.own_loss = summed_loss(outputs, batch).item<double>();
    scored.own_count = count_targets(batch);
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    if (measure_) return measure_->predict(outputs, batch, with_probabilities);
    if (outputs.empty()) {
      return value_columns(at::empty({0, c10::multiply_integers(target_.shape)}), with_probabilities);
    }
    if (outputs.size() == 1) {
      throw Error(ExitCode::bad_recipe,
                  "model: it returns only a loss, so it predicts nothing; make forward return its outputs too");
    }
    const Tensor features = target_.has_tokens() ? scored_rows(outputs[0], batch.targets) : outputs[0];
    return value_columns(features.cpu().reshape({features.size(0), -1}), with_probabilities);
  }

  Assets export_files() const override {
    if (measure_) return measure_->export_files();
    return target_.kind == TargetKind::classes ? labels_file(target_, target_.num_classes) : Assets();
  }

 private:
  TargetInfo target_;
  std::unique_ptr<Objective> measure_;
  bool is_added_;
};

}  // namespace

void adopt_returned_loss(Model& model, const TargetInfo& target) {
  if (model.own_loss == OwnLossUse::none) return;
  if (model.own_loss == OwnLossUse::whole) refuse_transform(target);
  model.objective =
      std::make_unique<WithReturnedLoss>(target, std::move(model.objective), model.own_loss == OwnLossUse::added);
}

}  // namespace trainctl
