#include "models/exported_objective.h"

#include "base/error.h"
#include "nn/exported/exported_outputs.h"

namespace trainctl {
namespace {

/// Builds the objective of a model whose outputs are chosen.
class ObjectiveBuilder {
 public:
  /// `probe` is null unless a new run starts.
  ObjectiveBuilder(const Exported& hparams, const ObjectiveFactory& objective, ExportedModel& model,
                   const DataInfo& data, std::optional<Signature::Shape> output, ExportedProbe* probe)
      : objective_(objective),
        loss_(objective.loss_settings(hparams.loss)),
        declared_(hparams.settings.first_output),
        model_(model),
        data_(data),
        output_(std::move(output)),
        probe_(probe) {}

  std::unique_ptr<Objective> build(ReturnedLoss use, const Dataset* training_data) {
    if (use == ReturnedLoss::whole) return measure_of_own_loss(training_data);
    if (!output_ || !model_.train.tensors.at(model_.train.outputs[0]).is_float()) {
      throw BadKey("",
                   "its first output is not floats with a row for each sample; make forward return such scores first, "
                   "or its own loss");
    }
    if (declared_ == FirstOutput::features) {
      throw BadKey("first_output", "features have no loss of their own; make forward return one, or remove this key");
    }
    std::unique_ptr<Objective> objective = objective_.build(data_, {.shape = *output_, .loss = loss_}, training_data);
    resolve_probabilities();
    return objective;
  }

 private:
  /// A model with its own loss may predict anything. This is null unless its first output stands for the targets.
  std::unique_ptr<Objective> measure_of_own_loss(const Dataset* training_data) {
    if (declared_ == FirstOutput::features) return nullptr;
    if (!output_ && declared_) {
      throw BadKey("first_output", "the model has no output with a row for each sample; remove this key");
    }
    if (!output_) return nullptr;
    const bool is_inferred = !declared_ && model_.version > 1;
    const std::string reader = is_inferred ? reader_of_logits(model_.train) : "";
    const bool has_labels_as_values = declared_ || reader == "binary_cross_entropy_with_logits";
    if (!data_.target.has_classes() && has_labels_as_values) loss_.loss = Loss::binary_cross_entropy;
    if (!declared_ && !suits_targets()) return nullptr;
    if (is_inferred && data_.target.has_classes() && reader.empty() && final_normalisation(model_.eval).empty()) {
      if (!is_binary() && std::ranges::count(*output_, data_.target.num_classes) == 0) return nullptr;
      throw BadKey("",
                   "its first output has the shape of class scores, but its loss does not show that it is that; set "
                   "first_output to logits, probabilities or features");
    }
    std::unique_ptr<Objective> measure = objective_.build(data_, {.shape = *output_, .loss = loss_}, training_data);
    resolve_probabilities();
    return measure;
  }

  bool suits_targets() const {
    try {
      return objective_.build(data_, {.shape = *output_, .loss = loss_}, nullptr) != nullptr;
    } catch (const BadKey&) {
      return false;
    }
  }

  /// Whether each number of the output stands for one target.
  bool is_binary() const { return c10::multiply_integers(*output_) == c10::multiply_integers(data_.target.shape); }

  /// The losses, metrics and predictions of classes all start from logits.
  void resolve_probabilities() {
    const bool takes_logits = data_.target.has_classes() || loss_.loss == Loss::binary_cross_entropy;
    if (declared_ && !takes_logits) {
      throw BadKey("first_output", "regression targets have no logits or probabilities; remove this key");
    }
    if (!takes_logits || declared_ == FirstOutput::logits) return;
    const std::string in_training = final_normalisation(model_.train);
    const std::string in_evaluation = final_normalisation(model_.eval);
    const bool normalises_in_training = !in_training.empty() || sums_to_one(Mode::train);
    const bool normalises_in_evaluation = !in_evaluation.empty() || sums_to_one(Mode::eval);
    if (declared_ == FirstOutput::probabilities) {
      // Some models normalise in one mode only. A checkpoint has only its graphs to tell which.
      if ((in_training.empty() == in_evaluation.empty()) != (normalises_in_training == normalises_in_evaluation)) {
        throw BadKey("first_output",
                     "the model does not end alike in training and in evaluation mode; make forward return logits in "
                     "both, and remove this key");
      }
      if (!in_training.empty() || in_evaluation.empty()) append_logits(model_.train, is_binary());
      if (!in_evaluation.empty() || in_training.empty()) append_logits(model_.eval, is_binary());
    } else if (model_.version > 1 && (normalises_in_training || normalises_in_evaluation)) {
      const std::string& last = in_evaluation.empty() ? in_training : in_evaluation;
      throw BadKey("", "ends in a ", last.empty() ? "softmax or its like, as its scores sum to 1" : last,
                   ", and the loss and the predictions would apply another; return the scores before it, or set "
                   "first_output: probabilities. If both are meant, set first_output: logits");
    }
  }

  bool sums_to_one(Mode mode) const { return probe_ != nullptr && !is_binary() && probe_->gives_probabilities(mode); }

  const ObjectiveFactory& objective_;
  LossSettings loss_;
  std::optional<FirstOutput> declared_;
  ExportedModel& model_;
  const DataInfo& data_;
  std::optional<Signature::Shape> output_;  ///< Of one sample of the first output.
  ExportedProbe* probe_;
};

/// Probes the first output that has a place for each token, or else a loss.
void require_causal_outputs(ExportedModel model, const NamedOutputs& outputs, const Dataset& data,
                            const Signature& signature) {
  const auto has_positions = [&](const NamedOutput& output) {
    return output.shape && std::ranges::count(*output.shape, data.info().input_shape[0]) > 0;
  };
  auto probed = std::ranges::find_if(outputs, has_positions);
  if (probed == outputs.end()) {
    probed = std::ranges::find_if(outputs, [](const NamedOutput& one) { return one.is_scalar && one.has_gradient; });
  }
  model.eval.outputs = {model.eval.outputs.at(static_cast<std::size_t>(probed - outputs.begin()))};
  ExportedProbe(model, data, signature.inputs, probed->shape, padding_id_for(model, data.info())).require_causal();
}

}  // namespace

std::unique_ptr<Objective> objective_of_first_output(ExportedModel& model, const Exported& hparams,
                                                     const DataInfo& data, const ModelSources& sources,
                                                     ReturnedLoss use, const std::optional<Signature::Shape>& output,
                                                     ExportedProbe* probe) {
  return ObjectiveBuilder(hparams, *sources.objective, model, data, output, probe).build(use, sources.training_data);
}

std::unique_ptr<Objective> objective_of_named_outputs(const ExportedModel& model, const ExportedSettings& settings,
                                                      const DataInfo& data, const ModelSources& sources,
                                                      const NamedOutputs& outputs, const Signature& signature) {
  if (settings.first_output || settings.returned_loss) {
    throw BadKey(settings.first_output ? "first_output" : "returned_loss",
                 "the objective takes the outputs by name; remove this key");
  }
  const ModelOutput output{.named = outputs,
                           .may_leave_outputs_untrained = settings.accepts(Hazard::unused_outputs),
                           .may_predict_from_targets = settings.accepts(Hazard::targets_in_output)};
  std::unique_ptr<Objective> objective = sources.objective->build(data, output, sources.training_data);
  const bool is_new_run = sources.stored == nullptr && sources.training_data != nullptr;
  const bool learns_next_tokens = data.target.kind == TargetKind::next_tokens && asks_for_targets(model);
  if (is_new_run && learns_next_tokens && !settings.accepts(Hazard::later_tokens)) {
    require_causal_outputs(model, outputs, *sources.training_data, signature);
  }
  return objective;
}

}  // namespace trainctl
