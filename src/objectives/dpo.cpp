#include <ATen/core/Reduction.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/log_sigmoid.h>

#include "base/error.h"
#include "core/autocast.h"
#include "core/device.h"
#include "metrics/registry.h"
#include "nn/transformer/scored_rows.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"
#include "objectives/reference_weights.h"

namespace trainctl {
namespace {

/// Direct preference optimisation (Rafailov and others, 2023). An answer's reward is beta times the amount by which its
/// log-probability has risen above the reference model's. The loss is logistic in the margin of the chosen answer.
class Dpo final : public Objective {
 public:
  Dpo(double beta, bool allows_dropout, std::unique_ptr<Objective> next_tokens)
      : beta_(beta), allows_dropout_(allows_dropout), next_tokens_(std::move(next_tokens)) {}

  bool runs_model_itself() const override { return true; }
  bool takes_loss_from_model() const override { return true; }
  bool allows_dropout() const override { return allows_dropout_; }
  std::unique_ptr<Algorithm> state_keeper() const override { return reference_->keeper(); }

  /// The rewards, as [samples, 2]. Single texts, which `predict` brings, get the model's scores.
  Tensors run_model(const Model& model, const Batch& batch, const Context& context) const override {
    if (batch.inputs[0].dim() == 2) return Objective::run_model(model, batch, context);
    Batch rows = batch;
    rows.transform([](const Tensor& pairs) { return pairs.flatten(0, 1); });
    Tensor reference;
    reference_->apply_during([&] {
      const at::NoGradGuard no_grad;
      reference = log_probabilities(model, rows, model.context_for(rows, Mode::eval));
    });
    Context own = model.context_for(rows, allows_dropout_ ? context.mode : Mode::eval, context.key);
    own.observer = context.observer;
    return {log_probabilities(model, rows, own).sub(reference).mul(beta_).view({-1, 2})};
  }

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.size()); }

  Tensor summed_loss(const Tensors& outputs, const Batch& /*batch*/) const override {
    const NoAutocast exact;
    return at::log_sigmoid(outputs[0].select(1, 0).sub(outputs[0].select(1, 1))).sum().neg();
  }

  MetricList metrics() const override { return preference_metrics(); }
  MetricList training_metrics() const override { return metrics(); }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    const double count = count_targets(batch);
    return {.outputs = outputs[0],
            .count = count,
            .own_loss = summed_loss(outputs, batch).item<double>(),
            .own_count = count};
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    return next_tokens_->predict(outputs, batch, with_probabilities);
  }

 private:
  /// Of each row's targets together.
  static Tensor log_probabilities(const Model& model, const Batch& rows, Context context) {
    const Tensor targets = rows.targets.flatten();
    const Tensor places = targets.ne(ignored_target).nonzero().flatten();
    const auto losses_of = [wanted = targets.index_select(0, places)](const Tensor& logits, std::int64_t first) {
      const Tensor own = to_device_of(wanted.slice(0, first, first + logits.size(0)), logits);
      const NoAutocast exact;
      return at::cross_entropy_loss(logits, own, {}, at::Reduction::None);
    };
    context.skipped = model.language_head;
    const Tensor outputs = widened(scored_rows(model.run(*model.root, rows.inputs, context)[0], rows.targets));
    const Tensor losses = model.language_head != nullptr ? model.reduce_logits(outputs, context, {.reduce = losses_of})
                                                         : losses_of(outputs, 0);
    return losses.new_zeros({targets.numel()})
        .index_copy(0, to_device_of(places, losses), losses)
        .view(rows.targets.sizes())
        .sum(1)
        .neg();
  }

  double beta_;
  bool allows_dropout_;
  std::unique_ptr<Objective> next_tokens_;
  std::unique_ptr<ReferenceWeights> reference_ = std::make_unique<ReferenceWeights>();
};

struct DpoHparams final : ObjectiveHparams {
  static constexpr std::string_view key = "dpo";
  static constexpr std::string_view summary =
      "To prefer the chosen answer to the rejected one, while staying near the model that the run starts from.";

  double beta = 0.1;
  bool disable_dropout = true;

  void describe(Fields& f) override {
    f("beta", beta, "The larger it is, the nearer the model stays to its start.", {.above = 0, .since = 2});
    f("disable_dropout", disable_dropout, "Train without dropout, which would be noise in the rewards.", {.since = 2});
  }

  TargetKind targets() const override { return TargetKind::next_tokens; }
  MetricList possible_metrics() const override { return preference_metrics(); }
  LossSettings loss_settings(const LossSettings& of_model) const override { return of_model; }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t classes) const override {
    return {.kind = HeadKind::causal_lm, .outputs = classes};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const override {
    const std::unique_ptr<Hparams> causal_lm = objectives::causal_lm().make();
    auto next_tokens = static_cast<const ObjectiveHparams&>(*causal_lm).build(data, output, training_data);
    return std::make_unique<Dpo>(beta, !disable_dropout, std::move(next_tokens));
  }

  void require_targets(const TargetInfo& target) const override {
    if (target.objective == key) return;
    throw BadKey("", "needs text with the fields chosen and rejected; name them in chosen_field and rejected_field");
  }
};

}  // namespace

Kind objectives::dpo() { return kind<DpoHparams>(); }

}  // namespace trainctl
