#include "train/assemble.h"

#include <algorithm>

#include "callbacks/progress_display.h"
#include "kernels/cpu.h"
#include "nn/fusion.h"
#include "optim/rule_optimizer.h"
#include "parallel/single_process.h"
#include "train/assemble_data.h"

namespace trainctl {
namespace {

/// No data set here counts tokens, and a time in `tok` would never come.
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
  const std::int64_t last = end.unit == Unit::batch ? end.count() - 1 : (end.count() - 1) / batch_size;
  for (const auto& entry : recipe->schedulers.entries) {
    try {
      static_cast<const Scheduler&>(*entry.hparams)
          .multiplier(
              {timeline,
               {.batch = last, .sample = whole_product(static_cast<double>(last), static_cast<double>(batch_size))}});
    } catch (const BadValue& error) {
      throw recipe.error_at("schedulers." + entry.name, error.what());
    }
  }
  return {recipe->optimizer->lr, recipe->schedulers.all(), timeline, recipe->step_schedulers_every_batch};
}

void add_hooks(Assembly& assembly, const Recipe& recipe) {
  const ConsoleSettings& console = recipe->console;
  if (console.log_to_console.value_or(!console.progress_bar)) {
    assembly.hooks.add(make_console_logger(console.level, console.stream));
  }
  if (console.progress_bar) assembly.hooks.add("progress_bar", make_progress_display(console.stream));
  for (const auto& entry : recipe->callbacks.entries) {
    assembly.hooks.add("callbacks." + entry.name,
                       static_cast<const CallbackHparams&>(*entry.hparams).build(recipe->evaluation_keys()));
  }
}

void add_model_and_evaluators(Assembly& assembly, const Recipe& recipe, const DataInfo& data,
                              const DatasetPtr& held_out) {
  assembly.state.model = recipe->model->build(data, assembly.state.key.with("weights"));
  assembly.evaluators = build_evaluators(recipe, held_out, data);
}

}  // namespace

int prepare_device(const TrainerHparams& hparams) {
  hparams.device->claim();
  if (hparams.precision == Precision::amp) log::info("precision amp is fp32 on a CPU");
  return kernels::configure_cpu(hparams.num_threads, hparams.deterministic_mode);
}

Assembly assemble_for_training(const Recipe& recipe) {
  refuse_tokens(recipe);
  if (recipe.origin_of("optimizer").is_default()) {
    log::warning("no optimizer is set; using decoupled_sgdw with lr ", recipe->optimizer->lr);
  }
  Assembly assembly{.state = {.key = recipe.key()}};
  const Holdout data = open_training_data(recipe);
  const Loader& loader = assembly.loader.emplace(build_training_loader(recipe, data.kept));
  assembly.state.max_duration = assembly.schedule.emplace(build_schedule(recipe, loader)).timeline.end();
  assembly.state.samples_per_epoch = loader.samples_per_epoch();
  assembly.strategy = std::make_unique<SingleProcess>(recipe->grad_accum.count);
  add_model_and_evaluators(assembly, recipe, data.kept->info(), data.held_out);
  if (!recipe->evaluates_while_training()) assembly.evaluators.clear();
  add_hooks(assembly, recipe);
  return assembly;
}

Assembly assemble_for_evaluation(const Recipe& recipe, const DataInfo& data) {
  Assembly assembly{.state = {.max_duration = recipe->max_duration, .samples_per_epoch = 1, .key = recipe.key()}};
  add_model_and_evaluators(assembly, recipe, data,
                           recipe->val_fraction ? open_training_data(recipe).held_out : nullptr);
  add_hooks(assembly, recipe);
  return assembly;
}

void complete(Assembly& assembly, const TrainerHparams& hparams) {
  State& state = assembly.state;
  assembly.hooks.fire(Event::init, state);
  state.tensors = gather_tensors(*state.model.root);
  fuse_layers(*state.model.root);
  if (assembly.loader) state.optimizer = std::make_unique<RuleOptimizer>(*hparams.optimizer, state.tensors);
}

}  // namespace trainctl
