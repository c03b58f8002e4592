#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "core/autocast.h"
#include "core/device.h"
#include "core/hooks.h"
#include "data/class_order.h"
#include "io/tabular/name_index.h"
#include "metrics/registry.h"
#include "nn/transformer/scored_rows.h"
#include "objectives/classification.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"
#include "objectives/teacher.h"

namespace trainctl {
namespace {

/// Stores the teacher's checksum in checkpoints, and stops a run that would go on under another.
class TeacherGuard final : public Algorithm {
 public:
  explicit TeacherGuard(const Teacher& teacher)
      : name_(teacher.name), checksum_(static_cast<double>(teacher.checksum >> 16U)) {}

  void apply(Event /*event*/, State& /*state*/) override {}
  Numbers save() const override { return {{"teacher", checksum_}}; }

  void load(const Numbers& saved) override {
    if (!saved.contains("teacher") || saved.at("teacher") == checksum_) return;
    throw Error(ExitCode::bad_recipe, "teacher: ", name_, " has other weights than the run's teacher had; name that ",
                "checkpoint, or start a new run with load_path and load_weights_only");
  }

 private:
  std::string name_;
  double checksum_;
};

/// For each of the student's classes, the teacher's output.
Tensor teacher_outputs_for(const TargetInfo& student, const TargetInfo& teacher) {
  const auto names_in = [](const TargetInfo& target) {
    std::vector<std::string> names;
    while (std::ssize(names) < target.num_classes) names.push_back(target.name_of(std::ssize(names)));
    return names;
  };
  const std::vector<std::string> own = names_in(student);
  std::vector<std::string> ordered;
  try {
    ordered = classes_for_model(own, {.head_classes = names_in(teacher)});
  } catch (const BadKey&) {
    ordered.clear();
  }
  if (std::ssize(ordered) != teacher.num_classes) {
    throw BadKey("teacher", "its classes (", few_of(names_in(teacher), 12), ") are not the data's (", few_of(own, 12),
                 "); train it on this data first, or name the data's classes as it does");
  }
  Tensor outputs = at::empty({std::ssize(own)}, at::kLong);
  std::ranges::transform(own, outputs.data_ptr<std::int64_t>(),
                         [&](const std::string& name) { return std::ranges::find(ordered, name) - ordered.begin(); });
  return outputs;
}

/// Hinton and others (2015): the student also matches the teacher's probabilities, which a temperature softens. That
/// term is multiplied by the temperature's square, so that its gradient keeps its size.
class Distillation final : public Objective {
 public:
  Distillation(TargetInfo target, std::unique_ptr<Objective> of_labels, double temperature, double weight)
      : target_(std::move(target)), labels_(std::move(of_labels)), temperature_(temperature), weight_(weight) {}

  void take_teacher(const std::shared_ptr<const Teacher>& teacher) override {
    if (teacher->target.kind != target_.kind) {
      throw BadKey("teacher", "is trained for other targets than the data has; name a model of this task");
    }
    teacher_ = teacher;
    if (!target_.has_tokens()) teacher_outputs_ = teacher_outputs_for(target_, teacher->target);
  }

  std::unique_ptr<Algorithm> state_keeper() const override {
    return teacher_ ? std::make_unique<TeacherGuard>(*teacher_) : nullptr;
  }

  bool runs_model_itself() const override { return true; }

  /// In training, the teacher's row for each target comes last: its logits, or what its language head takes.
  Tensors run_model(const Model& model, const Batch& batch, const Context& context) const override {
    Tensors outputs = labels_->run_model(model, batch, context);
    if (context.mode == Mode::eval) return outputs;
    const at::NoGradGuard no_grad;
    const Model& teacher = teacher_->model;
    const Batch own = teacher_->batch_for(batch);
    const Tensors found = teacher.forward_for_loss(own, Mode::eval);
    const Tensor rows = rows_of(*teacher.objective, found, own);
    outputs.push_back(teacher_outputs_.defined() ? index_select(rows, 1, teacher_outputs_) : rows);
    return outputs;
  }

  double count_targets(const Batch& batch) const override { return labels_->count_targets(batch); }
  bool scores_each_token() const override { return labels_->scores_each_token(); }
  bool weighs_samples() const override { return labels_->weighs_samples(); }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    Tensor hard = labels_->summed_loss(outputs, batch);
    if (outputs.size() == 1 || count_targets(batch) == 0) return hard;
    const Tensor taught = teacher_logits(outputs.back());
    const NoAutocast exact;
    const Tensor learnt = widened(rows_of(*labels_, outputs, batch));
    // Either may have outputs to spare beyond the data's classes.
    const std::int64_t classes = std::min(learnt.size(1), taught.size(1));
    const auto softened = [&](const Tensor& logits) {
      return to_device_of(logits, learnt).slice(1, 0, classes).div(temperature_).log_softmax(1);
    };
    const Tensor wanted = softened(taught);
    Tensor divergences = wanted.exp().mul(wanted.nan_to_num().sub(softened(learnt))).sum(1);
    if (const auto* of_classes = dynamic_cast<const Classification*>(labels_.get())) {
      const Tensor weights = of_classes->target_weights(batch);
      if (weights.defined()) divergences = divergences.mul(to_device_of(weights, divergences));
    }
    return widened(hard).mul(1 - weight_).add(divergences.sum(), weight_ * temperature_ * temperature_);
  }

  void calibrate(const Calibration& calibration) override { labels_->calibrate(calibration); }
  bool set_threshold(double threshold) override { return labels_->set_threshold(threshold); }
  MetricList metrics() const override { return labels_->metrics(); }
  MetricList training_metrics() const override { return labels_->training_metrics(); }
  MetricOptions metric_options() const override { return labels_->metric_options(); }
  Scored score(const Tensors& outputs, const Batch& batch) const override { return labels_->score(outputs, batch); }
  Assets export_files() const override { return labels_->export_files(); }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    return labels_->predict(outputs, batch, with_probabilities);
  }

 private:
  /// One for each target that counts.
  Tensor rows_of(const Objective& objective, const Tensors& outputs, const Batch& batch) const {
    if (target_.is_for_each_token()) return scored_rows(outputs[0], batch.targets);
    Tensor rows = objective.score(outputs, batch).outputs;
    if (rows.defined()) return rows;
    throw Error(ExitCode::bad_recipe, "teacher: ", teacher_->name, " gives no scores for classes; name a classifier");
  }

  Tensor teacher_logits(const Tensor& rows) const {
    const Model& teacher = teacher_->model;
    if (!teacher.defers_logits()) return rows;
    const at::NoGradGuard no_grad;
    return widened(teacher.run(*teacher.language_head, {rows}, {.device = teacher.device})[0]);
  }

  TargetInfo target_;
  std::unique_ptr<Objective> labels_;
  double temperature_;
  double weight_;
  std::shared_ptr<const Teacher> teacher_;
  Tensor teacher_outputs_;  ///< Undefined for tokens.
};

struct DistillationHparams final : ObjectiveHparams {
  static constexpr std::string_view key = "distillation";
  static constexpr std::string_view summary = "Classes or tokens, from their labels and from a frozen teacher.";

  std::filesystem::path teacher;
  double temperature = 2;
  double weight = 0.5;

  void describe(Fields& f) override {
    f.required("teacher", teacher, "A checkpoint, a run's folder, a pretrained model's folder or a Hub id.",
               {.since = 2});
    f("temperature", temperature, "Divides both models' logits in the teacher's term.", {.above = 0, .since = 2});
    f("weight", weight, "The share of the teacher's term. The labels have the rest.", {.min = 0, .max = 1, .since = 2});
  }

  TargetKind targets() const override { return TargetKind::classes; }
  bool follows_data() const override { return true; }
  std::string teacher_source() const override { return teacher; }

  MetricList possible_metrics() const override {
    MetricList all = class_metrics(true);
    for (const MetricList& more : {next_token_metrics(), masked_token_metrics(), entity_metrics()}) {
      std::ranges::copy(more, std::back_inserter(all));
    }
    return all;
  }

  void require_targets(const TargetInfo& target) const override {
    if (target.kind == TargetKind::classes || target.kind == TargetKind::tags) return;
    if (target.has_tokens() && target.objective.empty()) return;
    throw BadKey("", "is for one class a target, or for tokens, which the data does not give; change the objective");
  }

  static const ObjectiveHparams& of_labels(const TargetInfo& target) {
    return ObjectiveChoice({}, target.kind).for_targets(target);
  }

  LossSettings loss_settings(const LossSettings& of_model) const override { return of_model; }

  Head head(const TargetInfo& target, const LossSettings& loss, std::int64_t classes) const override {
    return of_labels(target).head(target, loss, classes);
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const override {
    return std::make_unique<Distillation>(data.target, of_labels(data.target).build(data, output, training_data),
                                          temperature, weight);
  }
};

}  // namespace

Kind objectives::distillation() { return kind<DistillationHparams>(); }

}  // namespace trainctl
