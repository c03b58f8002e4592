#include "models/exported.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/mapped_file.h"
#include "core/model.h"
#include "core/table_info.h"
#include "models/exported_objective.h"
#include "nn/exported/exported_inputs.h"
#include "nn/exported/exported_outputs.h"
#include "nn/exported/exported_probe.h"
#include "nn/exported/lifting.h"
#include "nn/exported/operator_call.h"

namespace trainctl {

namespace {

using Shape = std::vector<std::int64_t>;

constexpr const char* asset_name = "exported.json";
constexpr const char* stored_file = "the checkpoint's graph";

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

/// The model's own loss, its last activation or its trained head is made for the targets' own units.
bool takes_raw_targets(const ExportedModel& model) {
  return asks_for_targets(model) || has_bounded_output(model.eval) || (model.record && model.record->gives_values);
}

/// `has_chosen_loss` is for a loss that the recipe or the model names.
void require_same_problem(const std::string& type, const DataInfo& data, bool has_chosen_loss) {
  const bool is_multi_label = type == "multi_label_classification";
  if (data.target.has_classes() && (is_multi_label || type == "regression")) {
    throw BadKey("", "its head is made for ", type, ", but the data has one class a sample; ",
                 is_multi_label ? "export it with another problem_type" : "set the data's task to regression",
                 ", or to train the head for classes, set accept: other_problem_type");
  }
  if (is_multi_label && !has_chosen_loss) {
    throw BadKey("loss", "missing; the head is made for ", type,
                 ", so write binary_cross_entropy, or set objective: multi_label");
  }
}

DataInfo images_of(const ExportedImages& images) {
  return {.input_shape = images.shape,
          .mean = images.mean,
          .stddev = images.stddev,
          .kind = DataKind::images,
          .resize_size = images.resize_size,
          .interpolation = Codec<Interpolation>::read(Node::string(images.interpolation)),
          .crop_mode = Codec<CropMode>::read(Node::string(images.crop_mode))};
}

void require_known_images(const ExportedModel& model, const DataInfo& data, const ExportedSettings& settings) {
  if (model.notes.why_no_images.empty() || !data.takes_images()) return;
  if (settings.accepts(Hazard::other_preprocessing)) return;
  throw BadKey("", "images cannot be prepared as they were for its weights: ", model.notes.why_no_images,
               "; set the data's mean, std and sizes yourself, and accept: other_preprocessing");
}

/// Its data asks what it predicts on every opening, so a checkpoint's graph is asked too.
ModelNeeds needs_of_text(const ExportedModel& model) {
  if (!model.record || !model.record->predicts_masked_tokens) return {};
  const std::vector<std::string>& shape = model.train.tensors.at(model.train.inputs[0]).shape;
  if (shape.size() != 2) throw BadValue("its first input is not a row of ids for each sample");
  return {.is_for_text = true,
          .token_targets = TargetKind::masked_tokens,
          .positions = Codec<std::int64_t>::read(Node::scalar(shape[1]))};
}

[[noreturn]] void refuse_file(const std::string& file, const BadValue& error) {
  throw Error(ExitCode::bad_data, file, ": ", error.what(), "; change the model, and export it again");
}

/// PyTorch does the same, but it is seldom meant.
void warn_of_unsteady_evaluation(const ExportedGraph& graph) {
  const auto drops = [](const GraphNode& node) {
    return node.is_in_training_mode().value_or(false) && node.argument("running_mean").kind != GraphValue::Kind::edge;
  };
  if (const auto node = std::ranges::find_if(graph.nodes, drops); node != graph.nodes.end()) {
    log::warning("model: ", describe_node(*node),
                 " drops values in evaluation mode too, so scores and predictions are random; make it follow "
                 "self.training");
  }
  for (const GraphNode& node : graph.nodes) {
    for (const std::string& key : traits_of(node).written) {
      const auto tensor = graph.state.find(node.argument(key).text);
      if (tensor == graph.state.end()) continue;
      log::warning("model: changes ", tensor->second,
                   " in evaluation mode too, so a prediction may depend on earlier batches; do that only if "
                   "self.training");
      return;
    }
  }
}

void tell_what_is_inferred(const ExportedModel& model, const std::vector<InputRole>& roles, const DataInfo& data,
                           ReturnedLoss use) {
  auto given = data.inputs.begin();
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const std::string start = cat("the model's input ", model.train.inputs[i], " gets ");
    if (roles[i] == InputRole::targets) {
      log::info(start, data.target.is_named() ? "the target " + target_for(model, i, data).column() : "the targets");
    }
    if (roles[i] != InputRole::data || data.kind != DataKind::table || data.inputs.empty()) continue;
    const TensorInput& input = *given++;
    if (input.name == row_of_features) {
      log::info(start, "the other columns, as ", counted(input.shape[0], "number"));
    } else {
      log::info(start, "the column ", input.name,
                input.is_integer ? cat(", as 1 to ", input.vocabulary - 1, ", or 0 if it is new")
                                 : " as it is, with its mean for a blank");
    }
  }
  warn_of_unsteady_evaluation(model.eval);
  if (use == ReturnedLoss::whole) log::info("training on the loss that the model returns");
  if (model.record && !model.record->in_evaluation_mode.empty()) {
    log::info("in evaluation mode, as they were exported: ", few_of(model.record->in_evaluation_mode));
  }
}

OwnLossUse own_loss_use(ReturnedLoss use) {
  if (use == ReturnedLoss::whole) return OwnLossUse::whole;
  return use == ReturnedLoss::added ? OwnLossUse::added : OwnLossUse::none;
}

void require_same_in_both_modes(bool is_same) {
  if (is_same) return;
  throw BadKey(
      "",
      "takes or returns other things in evaluation mode than in training mode; make forward return the same in both");
}

void require_sound_start(const ExportedModel& model, const ExportedSettings& settings,
                         const std::vector<InputRole>& roles, const DataInfo& data) {
  require_faithful_graphs(model, settings);
  require_sound_text(model, roles, data, settings);
  require_known_images(model, data, settings);
  if (std::ranges::any_of(data.target.each(), &TargetInfo::is_scaled) && takes_raw_targets(model)) {
    throw BadKey("", "needs the targets in their own units, but they are standardised; ",
                 data.kind == DataKind::tensors ? "remove the data's scale_targets, and " : "",
                 "if load_path names a checkpoint that did so, load the weights that trainctl export makes of it");
  }
}

Model build_from(ExportedModel model, const Exported& hparams, const DataInfo& data, const ModelSources& sources,
                 const std::string& file) {
  require_room(model);
  rename_inputs(model, hparams.inputs);
  if (!hparams.inputs.children.empty() && !sources.objective->takes_named_outputs()) {
    throw BadKey("inputs", "go by name only under the objectives own_loss and multi_head; set one, or remove this key");
  }
  require_known_operators(model.train);
  require_known_operators(model.eval);
  require_same_in_both_modes(model.train.inputs.size() == model.eval.inputs.size());
  const std::vector<InputRole> roles = input_roles(model, data);
  const Signature signature(model, model.train, roles, data, file);
  const Signature in_evaluation(model, model.eval, roles, data, file);
  const bool is_new = sources.stored == nullptr;
  if (is_new) require_sound_start(model, hparams.settings, roles, data);

  const LossSettings loss = sources.objective->loss_settings(hparams.loss);
  if (sources.objective->takes_named_outputs()) {
    NamedOutputs outputs = named_outputs(model, roles, signature);
    auto objective = objective_of_named_outputs(model, hparams.settings, data, sources, outputs, signature);
    if (sources.training_data != nullptr) tell_what_is_inferred(model, roles, data, ReturnedLoss::ignored);
    return {
        .root = std::make_unique<ExportedNetwork>(model, signature.inputs, std::nullopt, padding_id_for(model, data)),
        .objective = std::move(objective),
        .num_classes = data.target.num_classes,
        .assets = {{asset_name, model.description}},
        .outputs = std::move(outputs)};
  }
  const ReturnedLoss use =
      choose_outputs(model, roles, hparams.settings, loss.loss.has_value(), loss.has_class_weights());
  const std::optional<Shape> output = signature.sample_shape(model.train.outputs[0]);
  require_same_in_both_modes(model.train.outputs.size() == model.eval.outputs.size() &&
                             in_evaluation.sample_shape(model.eval.outputs[0]) == output);
  if (is_new && model.record && !hparams.settings.accepts(Hazard::other_problem_type)) {
    require_same_problem(model.record->problem_type, data, loss.loss || use == ReturnedLoss::whole);
  }

  const std::optional<std::int64_t> padding_id = padding_id_for(model, data);
  const bool has_scores = data.target.has_classes() || loss.loss == Loss::binary_cross_entropy;
  std::unique_ptr<ExportedProbe> probe;
  if (is_new && has_scores && sources.training_data != nullptr && sources.training_data->size() > 0) {
    probe = std::make_unique<ExportedProbe>(model, *sources.training_data, signature.inputs, output, padding_id);
  }
  auto objective = objective_of_first_output(model, hparams, data, sources, use, output, probe.get());
  const bool predicts_next_tokens = data.target.kind == TargetKind::next_tokens;
  if (probe && predicts_next_tokens && !hparams.settings.accepts(Hazard::later_tokens)) probe->require_causal();
  probe.reset();  // It holds a copy of the weights.
  if (sources.training_data != nullptr) tell_what_is_inferred(model, roles, data, use);
  return {.root = std::make_unique<ExportedNetwork>(model, signature.inputs, output, padding_id),
          .objective = std::move(objective),
          .num_classes = data.target.num_classes,
          .assets = {{asset_name, model.description}},
          .own_loss = own_loss_use(use)};
}

}  // namespace

ModelNeeds Exported::needs(const Assets* stored) const {
  const std::string file = stored != nullptr ? stored_file : path.native();
  try {
    if (stored != nullptr && !stored->contains(asset_name)) return {};
    ExportedModel model = stored != nullptr ? parse_exported_model(stored->at(asset_name), file)
                                            : read_pt2(MappedFile(path).bytes(), file);
    rename_inputs(model, inputs);
    ModelNeeds needs = needs_of_text(model);
    needs.inputs = wanted_inputs(model);
    if (stored != nullptr) return needs;  // The checkpoint's preprocessing has met the others.
    needs.bounded_outputs = bounded_outputs(model);
    needs.tokenizer = model.notes.tokenizer;
    if (model.notes.images) needs.images = images_of(*model.notes.images);
    if (model.record) needs.head_classes = model.record->classes;
    needs.takes_raw_targets = takes_raw_targets(model);
    return needs;
  } catch (const BadValue& error) {
    refuse_file(file, error);
  }
}

Model Exported::build(const DataInfo& data, RandomKey /*key*/, const ModelSources& sources) const {
  const std::string file = sources.stored != nullptr ? stored_file : path.native();
  if (sources.stored != nullptr && !sources.stored->contains(asset_name)) {
    throw Error(ExitCode::bad_data, file, ": is missing; use another checkpoint");
  }
  ExportedModel model = sources.stored != nullptr ? parse_exported_model(sources.stored->at(asset_name), file)
                                                  : read_pt2(MappedFile(path).bytes(), file);
  try {
    return build_from(std::move(model), *this, data, sources, file);
  } catch (const BadValue& error) {
    refuse_file(file, error);
  }
}

}  // namespace trainctl
