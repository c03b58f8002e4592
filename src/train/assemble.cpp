#include "train/assemble.h"

#include "core/direction.h"
#include "nn/fusion.h"
#include "parallel/single_process.h"
#include "text/tokenizer.h"
#include "train/assemble_algorithms.h"
#include "train/assemble_data.h"
#include "train/assemble_device.h"
#include "train/assemble_hooks.h"
#include "train/assemble_optimizer.h"
#include "train/assemble_strategy.h"
#include "train/briefing.h"
#include "train/held_out_marks.h"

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
    if (recipe->save.best_metric) find_metric(*recipe->save.best_metric, metric_keys(assembly.evaluators));
  } catch (const BadValue& error) {
    throw recipe.error_at("save_best_metric", error.what());
  }
}

}  // namespace

Model build_model(const Recipe& recipe, const DataInfo& data, const ModelSources& sources) {
  Model model = recipe.within(dotted("model", recipe->model.key()),
                              [&] { return recipe->model->build(data, recipe.key().with("weights"), sources); });
  model.has_pretrained_weights = sources.stored == nullptr && recipe->model->brings_weights();
  rewrite_model(recipe, model, sources.training_data != nullptr);
  if (recipe->lora) recipe.within("lora", [&] { recipe->lora->adapt(model, data, recipe.key().with("adapters")); });
  if (recipe->lora && sources.stored == nullptr && !recipe->load.path && !recipe->model->brings_weights()) {
    log::warning(
        "lora keeps the model's weights as they are, and those are random; start from pretrained ones, or from "
        "load_path");
  }
  if (data.text.tokenizer) model.assets.merge(Assets(data.text.tokenizer->files()));
  return model;
}

Assembly assemble_for_training(const Recipe& recipe, const Inheritance& from) {
  if (recipe.origin_of("optimizer").is_default()) {
    log::warning("no optimizer is set; using decoupled_sgdw with lr ", recipe->optimizer->lr);
  }
  Assembly assembly{.state = {.key = recipe.key()}};
  const DataInfo trained_on = from.checkpoint != nullptr ? from.checkpoint->trained_on() : DataInfo();
  const DataInfo* fitted = from.checkpoint != nullptr ? &trained_on : nullptr;
  const Assets stored = from.is_resumed ? from.checkpoint->assets() : Assets();
  const Holdout data =
      open_training_data(recipe, {.fitted = fitted,
                                  .refits_targets = !from.is_resumed && !recipe->load.ignore_keys.empty(),
                                  .needs = needs_of_model(recipe, from.is_resumed ? &stored : nullptr)});
  assembly.data = data.kept->info();
  if (assembly.data.kind != DataKind::text) refuse_tokens(recipe);
  assembly.data.samples = data.kept->size();
  require_same_data(*data.kept, "train_dataset");
  if (from.is_resumed && fitted != nullptr && fitted->samples > 0 && fitted->samples != assembly.data.samples) {
    log::warning("the training data had ", with_commas(fitted->samples), " samples and now has ",
                 with_commas(assembly.data.samples), ", so their order",
                 recipe->val_fraction ? " and the held-out part differ" : " differs", " from here on");
  }
  assembly.held_out_marks = held_out_marks(data);
  if (from.checkpoint != nullptr) warn_of_other_split(*from.checkpoint, data, assembly.held_out_marks);
  const Loader& loader = assembly.loader.emplace(build_training_loader(recipe, data.kept));
  assembly.state.max_duration = assembly.schedule.emplace(build_schedule(recipe, loader)).timeline.end();
  assembly.state.samples_per_epoch = loader.samples_per_epoch();

  assembly.state.model = build_model(recipe, assembly.data, {data.kept.get(), from.is_resumed ? &stored : nullptr});
  assembly.evaluators = build_evaluators(recipe, data.held_out, assembly.data, assembly.state.model);
  if (!recipe->evaluates_while_training()) assembly.evaluators.clear();
  for (const Evaluator& evaluator : assembly.evaluators) require_same_data(evaluator.loader.dataset(), evaluator.label);
  check_best_metric(recipe, assembly);
  add_algorithms(assembly, recipe);
  add_callbacks(assembly, recipe);
  return assembly;
}

Assembly assemble_for_evaluation(const Recipe& recipe, const Checkpoint& checkpoint, Model model) {
  const DataInfo& data = checkpoint.data;
  Assembly assembly{.data = data,
                    .state = {.max_duration = recipe->max_duration,
                              .samples_per_epoch = 1,
                              .key = recipe.key(),
                              .model = std::move(model)}};
  const Holdout split =
      recipe->val_fraction
          ? open_training_data(recipe, {.fitted = &data, .needs = needs_of_model(recipe, &assembly.state.model.assets)})
          : Holdout{};
  if (split.kept && data.samples > 0 && split.kept->size() != data.samples) {
    log::warning("the run trained on ", with_commas(data.samples), " samples and this split leaves ",
                 with_commas(split.kept->size()), ", so the held-out part is not the run's");
  } else {
    warn_of_other_split(checkpoint, split, held_out_marks(split));
  }
  assembly.evaluators = build_evaluators(recipe, split.held_out, data, assembly.state.model);
  add_callbacks(assembly, recipe);
  return assembly;
}

void complete(Assembly& assembly, const Recipe& recipe) {
  State& state = assembly.state;
  assembly.hooks.fire(Event::init, state);
  state.tensors = gather_tensors(*state.model.root);
  fuse_layers(*state.model.root);
  if (!assembly.loader) {
    assembly.strategy = std::make_unique<SingleProcess>(1);
    return;
  }

  freeze_parameters(recipe, state.tensors, state.model.trained);
  assembly.strategy = build_strategy(recipe, state, assembly.loader->dataset());
  state.strategy = assembly.strategy.get();
  state.optimizer = build_optimizer(recipe, state.tensors, *assembly.strategy);
  prepare_steps(state, recipe.hparams());
  assembly.hooks.begin(state);
}

}  // namespace trainctl
