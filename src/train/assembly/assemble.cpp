#include "train/assembly/assemble.h"

#include "base/log.h"
#include "core/direction.h"
#include "models/hub/pretrained.h"
#include "models/hub/source_adapter.h"
#include "nn/passes/frozen_formats.h"
#include "nn/passes/frozen_statistics.h"
#include "nn/passes/fusion.h"
#include "objectives/returned_loss.h"
#include "parallel/single_process.h"
#include "text/generation_config.h"
#include "text/tokenizer/tokenizer.h"
#include "train/assembly/assemble_algorithms.h"
#include "train/assembly/assemble_data.h"
#include "train/assembly/assemble_device.h"
#include "train/assembly/assemble_hooks.h"
#include "train/assembly/assemble_optimizer.h"
#include "train/assembly/assemble_strategy.h"
#include "train/assembly/scalar_log.h"
#include "train/assembly/starting_weights.h"
#include "train/assembly/teacher_source.h"
#include "train/memory/activations.h"

namespace trainctl {
namespace {

/// Without text, a time in `tok` would never come.
void refuse_tokens(const Recipe& recipe) {
  for (const Setting& setting : recipe.settings()) {
    if (setting.type.scalar != ValueType::Scalar::time && setting.type.scalar != ValueType::Scalar::interval) continue;
    if (setting.text().find("tok") == std::string::npos) continue;
    throw recipe.error_at(setting.path,
                          cat("counts tokens, but ", recipe->train_dataset.key(), " has none; use ep, ba or sp"));
  }
}

Schedule build_schedule(const Recipe& recipe, const Loader& loader) {
  const Timeline timeline(recipe->max_duration, recipe->scale_schedule_ratio, loader.batches_per_epoch());
  // Trying the last step now finds a schedule that would fail hours into the run.
  const Time end = timeline.unscaled(timeline.end());
  const std::int64_t batch_size = recipe->train_batch_size;
  const std::int64_t tokens_a_sample = end.unit == Unit::token ? loader.dataset().info().input_shape[0] : 1;
  const std::int64_t last =
      end.unit == Unit::batch ? end.count() - 1 : (end.count() - 1) / tokens_a_sample / batch_size;
  for (const auto& entry : recipe->schedulers.entries) {
    try {
      static_cast<const Scheduler&>(*entry.hparams)
          .multiplier({timeline,
                       {.batch = last,
                        .sample = whole_product(static_cast<double>(last), static_cast<double>(batch_size)),
                        .token = end.unit == Unit::token ? end.count() - 1 : 0}});
    } catch (const BadValue& error) {
      throw recipe.error_at("schedulers." + entry.name, error.what());
    }
  }
  return {recipe->optimizer->lr, recipe->schedulers.all(), timeline, recipe->step_schedulers_every_batch};
}

void check_best_metric(const Recipe& recipe, const Assembly& assembly) {
  try {
    if (recipe->save.best_metric) recipe->goal(metric_keys(assembly.evaluators));
  } catch (const BadValue& error) {
    throw recipe.error_at("save_best_metric", error.what());
  }
}

/// Hands the objective what it takes from the run, and adds its hooks.
void prepare_objective(Assembly& assembly, const Recipe& recipe, const RunData& data) {
  Objective& objective = *assembly.state.model.objective;
  const std::string place = recipe->objective ? dotted("objective", recipe->objective.key()) : "objective";
  if (data.info.target.is_weighted && !objective.weighs_samples()) {
    throw recipe.error_at(cat("train_dataset.", recipe->train_dataset.key(), ".weight"),
                          "cannot weigh this loss; remove it, or weigh the samples in the model's own loss");
  }
  const MetricOptions options = objective.metric_options();
  const auto has_rule = [](const MetricOptions& own) { return own.threshold_rule.has_value(); };
  if (assembly.evaluators.empty() && (has_rule(options) || std::ranges::any_of(options.parts, has_rule))) {
    throw recipe.error_at(place, "its threshold is chosen on validation data; set val_fraction, or write a number");
  }
  objective.calibrate({.positive_class = data.provenance.record.positive_class.value_or(1)});
  if (data.teacher) {
    if (objective.takes_loss_from_model()) {
      throw recipe.error_at(place, "the model returns a loss of its own; set its returned_loss: ignored");
    }
    recipe.within(place, [&] { objective.take_teacher(data.teacher->build(data.info)); });
  }
  if (auto keeper = objective.state_keeper()) assembly.hooks.add(objective_state, std::move(keeper));
  if (std::vector<std::string> names = objective.scalar_names(); !names.empty()) {
    assembly.hooks.add("scalars", scalar_log(std::move(names)));
  }
}

Model build_with_objective(const Recipe& recipe, const DataInfo& data, ModelSources sources) {
  const ObjectiveChoice choice = recipe->objective_choice();
  const std::string place = dotted("objective", choice.key_for(data.target));
  sources.objective = recipe.within(place, [&] { return &choice.for_targets(data.target); });
  sources.is_objective_named = static_cast<bool>(recipe->objective);
  // Tables say what they have inferred, and the other kinds of data leave no doubt.
  const bool is_inferred =
      data.kind == DataKind::text || (data.kind == DataKind::images && !data.target.columns.empty());
  if (is_inferred && sources.training_data != nullptr && !recipe->objective && !recipe->model->own_targets()) {
    log::info("the objective is ", choice.key_for(data.target), ", by the data; set `objective` for another");
  }
  try {
    Model model = recipe->model->build(data, recipe.key().with("weights"), sources);
    adopt_returned_loss(model, data.target);
    return model;
  } catch (const BadKey& error) {
    // The keys of the loss may stand under either.
    const bool is_objectives = !error.path().empty() && !recipe.origin_of(dotted(place, error.path())).is_default();
    throw recipe.error_in(is_objectives ? place : dotted("model", recipe->model.key()), error);
  }
}

}  // namespace

Model build_model(const Recipe& recipe, const DataInfo& data, const ModelSources& sources) {
  const DeclaringScope declaring;
  Model model = build_with_objective(recipe, data, sources);
  model.has_pretrained_weights = sources.stored == nullptr && recipe->model->brings_weights();
  if (sources.stored != nullptr) recall_source(*sources.stored, model.assets);
  rewrite_model(recipe, model, sources.training_data != nullptr);
  if (const std::optional<SourceAdapter> adapter = SourceAdapter::among(model.assets)) {
    if (recipe->lora) {
      throw recipe.error_at("lora", cat(adapter->name,
                                        " is an adapter, and is trained further as it is; remove this key, "
                                        "or for a new adapter, name the model that trainctl export makes of it"));
    }
    adapter->attach(model, data, sources.stored == nullptr);
  }
  if (recipe->lora) recipe.within("lora", [&] { recipe->lora->adapt(model, data, recipe.key().with("adapters")); });
  if (recipe->lora && recipe->lora->dropout > 0 && !model.objective->allows_dropout()) {
    throw recipe.error_at("lora.dropout", "the objective turns dropout off; remove it, or set disable_dropout=false");
  }
  if (data.text.tokenizer) model.assets.merge(Assets(data.text.tokenizer->files()));
  if (data.text.is_chat == true) list_end_of_turn(model.assets, data.text.tokenizer);
  return model;
}

Assembly assemble_for_training(const Recipe& recipe, const RunData& data, const Inheritance& from) {
  if (!from.is_resumed) check_starting_weights(recipe, from);
  Assembly assembly{.data = data.info, .provenance = data.provenance, .state = {.key = recipe.key()}};
  if (assembly.data.kind != DataKind::text) refuse_tokens(recipe);
  const Loader& loader = assembly.loader.emplace(build_training_loader(recipe, data.training));
  assembly.state.max_duration = assembly.schedule.emplace(build_schedule(recipe, loader)).timeline.end();
  assembly.state.samples_per_epoch = loader.samples_per_epoch();

  const Assets stored = from.is_resumed ? from.checkpoint->assets() : Assets();
  assembly.state.model = build_model(recipe, assembly.data, {data.training.get(), from.is_resumed ? &stored : nullptr});
  if (assembly.state.model.objective->whole_batch_loss() != nullptr && recipe->train_batch_size == 1) {
    throw recipe.error_at("train_batch_size", "the loss sets a batch's samples against each other; raise it");
  }
  freeze_statistics(assembly.state.model, recipe->freeze, from.is_resumed ? &stored : nullptr);
  assembly.evaluators = build_evaluators(recipe, data, assembly.state.model);
  if (!recipe->evaluates_while_training()) assembly.evaluators.clear();
  check_best_metric(recipe, assembly);
  prepare_objective(assembly, recipe, data);
  add_algorithms(assembly, recipe);
  add_callbacks(assembly, recipe);
  return assembly;
}

Assembly assemble_for_evaluation(const Recipe& recipe, const RunData& data, Model model) {
  Assembly assembly{.data = data.info,
                    .state = {.max_duration = recipe->max_duration,
                              .samples_per_epoch = 1,
                              .key = recipe.key(),
                              .model = std::move(model)}};
  assembly.evaluators = build_evaluators(recipe, data, assembly.state.model);
  for (Evaluator& evaluator : assembly.evaluators) evaluator.gives_types = true;
  add_callbacks(assembly, recipe);
  return assembly;
}

void complete(Assembly& assembly, const Recipe& recipe, std::optional<Ranks> planned) {
  State& state = assembly.state;
  assembly.hooks.fire(Event::init, state);
  state.tensors = gather_tensors(*state.model.root);
  fuse_layers(*state.model.root);
  if (!assembly.loader) {
    freeze_for_inference(state.model, state.tensors, recipe);
    assembly.strategy = std::make_unique<SingleProcess>(1);
    return;
  }

  freeze_parameters(recipe, state.tensors, state.model.trained);
  recipe.within("frozen_dtype",
                [&] { choose_frozen_formats(state.model, state.tensors, recipe->precision.frozen_dtype); });
  assembly.activations = activations_if_they_matter(assembly, recipe, planned);
  const std::vector<Parameter> trained = trained_parameters(state.model);
  assembly.strategy = build_strategy(recipe, state, assembly.loader->dataset());
  state.strategy = assembly.strategy.get();
  const DeclaringScope declaring;
  state.optimizer = build_optimizer(recipe, state.tensors, trained, *assembly.strategy);
  prepare_steps(state, recipe.hparams());
  assembly.hooks.begin(state);
}

}  // namespace trainctl
