#include "models/exported.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/mapped_file.h"
#include "core/model.h"
#include "nn/exported_inputs.h"
#include "nn/exported_outputs.h"
#include "nn/lifting.h"
#include "nn/own_loss.h"

namespace trainctl {

namespace {

using Shape = std::vector<std::int64_t>;

constexpr const char* asset_name = "exported.json";

/// A checkpoint's graph only lists its tensors, so their sizes are not bounded by the file's.
void require_room(const ExportedModel& model) {
  double total = 0;
  for (const ExportedTensor& tensor : model.tensors) {
    auto bytes = static_cast<double>(element_size(tensor.stored.dtype));
    for (const std::int64_t length : tensor.stored.shape) bytes *= static_cast<double>(length);
    total += tensor.same_as.empty() ? bytes : 0;
  }
  require_memory(total, "the exported model", "make the model smaller");
}

/// A dropout or a norm in training mode, in a submodule whose weights are all frozen. Empty if there is none.
std::string frozen_module_in_training(const ExportedModel& model) {
  for (const GraphNode& node : model.train.nodes) {
    if (!node.is_in_training_mode().value_or(false)) continue;
    for (std::string module = node.module; !module.empty(); module = module.substr(0, module.rfind('.'))) {
      const auto is_inside = [&](const ExportedTensor& tensor) { return tensor.name.starts_with(module + '.'); };
      const auto is_trained = [&](const ExportedTensor& tensor) { return is_inside(tensor) && tensor.is_trained; };
      const auto is_weight = [&](const ExportedTensor& tensor) {
        return is_inside(tensor) && tensor.name.ends_with("weight");
      };
      if (std::ranges::any_of(model.tensors, is_trained)) break;
      if (std::ranges::any_of(model.tensors, is_weight)) return module;
      if (module.find('.') == std::string::npos) break;
    }
  }
  return "";
}

/// What the file shows of a model that its graphs may not stand for.
void require_faithful_graphs(const ExportedModel& model, const ExportedSettings& settings) {
  if (!model.notes.batch_limits.empty() && !settings.accepts(Hazard::batch_size_limits)) {
    throw BadKey("", "its graph holds only for batches of ", join(model.notes.batch_limits, " and "),
                 " samples; see that forward does not branch on the batch size, or set accept: batch_size_limits");
  }
  if (model.record) return;
  if (!model.notes.custom_function.empty()) {
    throw BadKey("path", model.notes.custom_function,
                 " is part of a custom autograd function, whose backward no graph holds; ", export_remedy);
  }
  if (const std::string module = frozen_module_in_training(model); !module.empty()) {
    throw BadKey("path", "the frozen module ", module,
                 " is traced in training mode, and the file does not say whether it was in eval(); ", export_remedy);
  }
}

/// The model's own loss, or its last activation, is written for the targets' own units.
bool takes_raw_targets(const ExportedModel& model) { return asks_for_targets(model) || has_bounded_output(model.eval); }

/// Builds the objective of a model whose outputs are chosen.
class ObjectiveBuilder {
 public:
  ObjectiveBuilder(const Exported& hparams, ExportedModel& model, const DataInfo& data, std::optional<Shape> output)
      : loss_(hparams.loss),
        declared_(hparams.settings.first_output),
        model_(model),
        data_(data),
        output_(std::move(output)) {}

  std::unique_ptr<Objective> build(ReturnedLoss use, const Dataset* training_data) {
    if (use == ReturnedLoss::whole) return std::make_unique<OwnLoss>(measure_of_own_loss(training_data));
    if (!output_ || !model_.train.tensors.at(model_.train.outputs[0]).is_float()) {
      throw BadKey("",
                   "its first output is not floats with a row for each sample; make forward return such scores first, "
                   "or its own loss");
    }
    if (declared_ == FirstOutput::features) {
      throw BadKey("first_output", "features have no loss of their own; make forward return one, or remove this key");
    }
    std::unique_ptr<Objective> objective = loss_.objective(data_, *output_, training_data);
    settle_probabilities();
    return use == ReturnedLoss::added ? std::make_unique<OwnLoss>(std::move(objective), true) : std::move(objective);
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
    if (!data_.has_classes() && has_labels_as_values) loss_.loss = Loss::binary_cross_entropy;
    if (!declared_ && !suits_targets()) return nullptr;
    if (is_inferred && data_.has_classes() && reader.empty() && final_normalisation(model_.eval).empty()) {
      if (!is_binary() && std::ranges::count(*output_, data_.num_classes) == 0) return nullptr;
      throw BadKey("",
                   "its first output has the shape of class scores, but its loss does not show that it is that; set "
                   "first_output to logits, probabilities or features");
    }
    std::unique_ptr<Objective> measure = loss_.objective(data_, *output_, training_data);
    settle_probabilities();
    return measure;
  }

  bool suits_targets() const {
    try {
      return loss_.objective(data_, *output_, nullptr) != nullptr;
    } catch (const BadKey&) {
      return false;
    }
  }

  /// Whether each number of the output stands for one target.
  bool is_binary() const { return c10::multiply_integers(*output_) == c10::multiply_integers(data_.target_shape); }

  /// The losses, metrics and predictions of classes all start from logits.
  void settle_probabilities() {
    const bool takes_logits = data_.has_classes() || loss_.loss == Loss::binary_cross_entropy;
    if (declared_ && !takes_logits) {
      throw BadKey("first_output", "the targets are values, which have no logits or probabilities; remove this key");
    }
    if (!takes_logits || declared_ == FirstOutput::logits) return;
    const std::string in_training = final_normalisation(model_.train);
    const std::string in_evaluation = final_normalisation(model_.eval);
    if (declared_ == FirstOutput::probabilities) {
      // Some models normalise in one mode only.
      if (!in_training.empty() || in_evaluation.empty()) append_logits(model_.train, is_binary());
      if (!in_evaluation.empty() || in_training.empty()) append_logits(model_.eval, is_binary());
    } else if (model_.version > 1 && !(in_training + in_evaluation).empty()) {
      throw BadKey("", "ends in a ", in_evaluation.empty() ? in_training : in_evaluation,
                   ", and the loss and the predictions would apply another; return the scores before it, or set "
                   "first_output: probabilities. If both are meant, set first_output: logits");
    }
  }

  LossSettings loss_;
  std::optional<FirstOutput> declared_;
  ExportedModel& model_;
  const DataInfo& data_;
  std::optional<Shape> output_;  ///< Of one sample of the first output.
};

void tell_what_is_inferred(const ExportedModel& model, const std::vector<InputRole>& roles, ReturnedLoss use) {
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (roles[i] == InputRole::targets) log::info("the model's input ", model.train.inputs[i], " gets the targets");
  }
  if (use == ReturnedLoss::whole) log::info("training on the loss that the model returns");
  if (model.record && !model.record->in_evaluation_mode.empty()) {
    log::info("in evaluation mode, as they were exported: ", few_of(model.record->in_evaluation_mode));
  }
}

void require_same_in_both_modes(bool is_same) {
  if (is_same) return;
  throw BadKey(
      "",
      "takes or returns other things in evaluation mode than in training mode; make forward return the same in both");
}

Model build_from(ExportedModel model, const Exported& hparams, const DataInfo& data, const ModelSources& sources,
                 const std::string& file) {
  require_room(model);
  require_known_operators(model.train);
  require_known_operators(model.eval);
  require_same_in_both_modes(model.train.inputs.size() == model.eval.inputs.size());
  const std::vector<InputRole> roles = input_roles(model, data);
  const Signature signature(model.train, roles, data, file);
  const Signature in_evaluation(model.eval, roles, data, file);
  const bool is_new = sources.stored == nullptr;
  if (is_new) {
    require_faithful_graphs(model, hparams.settings);
    require_sound_text(model, roles, data, hparams.settings);
  }
  if (is_new && (data.target_mean != 0 || data.target_stddev != 1) && takes_raw_targets(model)) {
    throw BadKey("",
                 "needs the targets in their own units, but the checkpoint of load_path standardises them; load "
                 "the weights that trainctl export makes of it");
  }

  const LossSettings& loss = hparams.loss;
  const ReturnedLoss use =
      choose_outputs(model, roles, hparams.settings, loss.loss.has_value(), !loss.class_weights.written.is_none());
  const std::optional<Shape> output = signature.sample_shape(model.train.outputs[0]);
  require_same_in_both_modes(model.train.outputs.size() == model.eval.outputs.size() &&
                             in_evaluation.sample_shape(model.eval.outputs[0]) == output);
  auto objective = ObjectiveBuilder(hparams, model, data, output).build(use, sources.training_data);
  if (sources.training_data != nullptr) tell_what_is_inferred(model, roles, use);
  return {std::make_unique<ExportedNetwork>(model, signature.inputs, output),
          std::move(objective),
          data.num_classes,
          {{asset_name, model.description}}};
}

}  // namespace

ModelNeeds Exported::needs(const Assets* stored) const {
  if (stored != nullptr) return {};  // The checkpoint's preprocessing has met them.
  const ExportedModel model = read_pt2(MappedFile(path).bytes(), path);
  ModelNeeds needs;
  needs.tokenizer = model.notes.tokenizer;
  if (model.record) needs.head_classes = model.record->classes;
  needs.takes_raw_targets = takes_raw_targets(model);
  return needs;
}

Model Exported::build(const DataInfo& data, RandomKey /*key*/, const ModelSources& sources) const {
  const std::string file = sources.stored != nullptr ? "the checkpoint's graph" : path.native();
  if (sources.stored != nullptr && !sources.stored->contains(asset_name)) {
    throw Error(ExitCode::bad_data, file, ": is missing; use another checkpoint");
  }
  ExportedModel model = sources.stored != nullptr ? parse_exported_model(sources.stored->at(asset_name), file)
                                                  : read_pt2(MappedFile(path).bytes(), file);
  try {
    return build_from(std::move(model), *this, data, sources, file);
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, file, ": ", error.what(), "; change the model, and export it again");
  }
}

}  // namespace trainctl
