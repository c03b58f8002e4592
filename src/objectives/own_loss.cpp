#include "base/log.h"
#include "metrics/registry.h"
#include "objectives/kinds.h"
#include "objectives/named_outputs.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"

namespace trainctl {
namespace {

/// The model returns its loss, and whatever else it likes.
class OwnLoss final : public Objective {
 public:
  OwnLoss(TargetInfo target, NamedOutputs outputs, std::size_t loss)
      : target_(std::move(target)),
        outputs_(std::move(outputs)),
        loss_(loss),
        scalars_(outputs_, 0, lower(outputs_[loss].name) == "loss" ? std::optional(loss) : std::nullopt) {}

  /// A loss over tokens is a mean over those that have a target.
  double count_targets(const Batch& batch) const override {
    if (!target_.is_for_each_token()) return static_cast<double>(batch.size());
    return batch.targets.ne(ignored_target).sum().item<double>();
  }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    const double count = count_targets(batch);
    return count > 0 ? outputs[loss_].mul(count) : outputs[loss_].nan_to_num().mul(0);
  }

  bool takes_loss_from_model() const override { return true; }
  std::vector<std::string> scalar_names() const override { return scalars_.names(); }
  Tensors scalars(const Tensors& outputs, const Batch& /*batch*/) const override { return scalars_.values(outputs); }

  MetricList metrics() const override {
    MetricList all = own_loss_metrics();
    std::ranges::copy(scalars_.metrics(), std::back_inserter(all));
    return all;
  }

  MetricOptions metric_options() const override {
    MetricOptions options;
    scalars_.add_options(options);
    return options;
  }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    const double count = count_targets(batch);
    Scored scored{.count = count, .own_loss = summed_loss(outputs, batch).item<double>(), .own_count = count};
    scalars_.score(outputs, batch, scored);
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& /*batch*/,
                                       bool with_probabilities) const override {
    if (with_probabilities) throw BadKey("probabilities", "own_loss does not know what an output means; remove it");
    const std::vector<std::string> names =
        names_of(outputs_, [](const NamedOutput& one) { return one.shape && !one.depends_on_targets; });
    if (names.size() == 1) return {output_column(outputs_, output_named(outputs_, names[0], ""), outputs, false)};
    if (names.empty()) {
      throw Error(ExitCode::bad_recipe,
                  "model: it returns nothing for each sample without the targets, so it predicts nothing; make forward "
                  "return more");
    }
    throw BadKey("output", "missing; choose from ", few_of(names, 50));
  }

  Assets export_files() const override {
    return target_.kind == TargetKind::classes ? labels_file(target_, target_.num_classes) : Assets();
  }

 private:
  TargetInfo target_;
  NamedOutputs outputs_;
  std::size_t loss_;
  ReturnedScalars scalars_;
};

struct OwnLossHparams final : ObjectiveHparams {
  static constexpr std::string_view key = "own_loss";
  static constexpr std::string_view summary =
      "The loss that an exported model returns. Its inputs and outputs go by name.";

  std::optional<std::string> loss;

  void describe(Fields& f) override {
    f("loss", loss, "The output to train on. Default: `loss`, or else the one that all other losses are terms of.",
      {.since = 2});
  }

  TargetKind targets() const override { return TargetKind::named; }
  bool takes_named_outputs() const override { return true; }
  void adjust(ModelNeeds& needs) const override { needs.takes_raw_targets = true; }
  MetricList possible_metrics() const override { return own_loss_metrics(); }

  void require_targets(const TargetInfo& target) const override {
    if (target.kind != TargetKind::boxes && (!target.has_tokens() || target.objective.empty())) return;
    throw BadKey("", "cannot hand a model the targets of ", target.objective, "; write that objective");
  }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.is_default()) return of_model;
    throw BadKey(of_model.loss ? "loss" : "class_weights", "has no use beside own_loss; remove it");
  }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    throw BadKey("", "returns no loss of its own; use an exported model, or another objective");
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const override {
    if (output.named.empty()) head(data.target, {}, 0);
    refuse_transform(data.target);
    const std::size_t chosen = choose_loss(output.named);
    require_all_trained(output, {chosen});
    if (training_data != nullptr) log::info("training on the model's output ", output.named[chosen].name);
    return std::make_unique<OwnLoss>(data.target, output.named, chosen);
  }

  std::size_t choose_loss(const NamedOutputs& outputs) const {
    if (loss) return loss_named(outputs, *loss, "loss");
    if (std::ranges::count(outputs, "loss", &NamedOutput::name) > 0) return loss_named(outputs, "loss", "");
    if (const std::optional<std::size_t> total = total_loss(outputs)) return *total;
    const std::vector<std::string> losses = names_of(outputs, is_loss);
    if (losses.empty()) {
      throw BadKey("", "none of its outputs (", few_of(names_of(outputs), 50),
                   ") is a single float with a gradient; make forward return its loss");
    }
    throw BadKey("", "returns the losses ", join(losses, ", "),
                 ", and none is the sum of the others; return their sum as `loss`, or name one in own_loss.loss");
  }
};

}  // namespace

Kind objectives::own_loss() { return kind<OwnLossHparams>(); }

}  // namespace trainctl
