#include "train/assembly/assemble_hooks.h"

#include <algorithm>

#include "base/log.h"
#include "callbacks/progress_display.h"
#include "distributed/launch/config.h"
#include "loggers/expendable.h"
#include "profiler/profiler.h"

namespace trainctl {
namespace {

RunInfo run_info(const Recipe& recipe, bool is_training) {
  return {recipe.run_name(), recipe->output_dir, recipe->save.overwrite, recipe->autoresume,
          is_training && dist::is_rank0()};
}

void add_console(Hooks& hooks, const TrainerHparams& hparams) {
  ConsoleOutput console = hparams.console;  // NOLINT(cppcoreguidelines-slicing)
  for (const LoggerHparams* logger : hparams.loggers.all()) {
    if (const auto* replacement = dynamic_cast<const ProgressBarLogger*>(logger)) console = replacement->console;
  }
  if (console.log_to_console.value_or(!console.progress_bar)) {
    hooks.add(make_console_logger(console.level, console.stream));
  }
  if (console.progress_bar) hooks.add("progress_bar", make_progress_display(console.stream));
}

CallbackSite site_for(const Assembly& assembly, const Recipe& recipe) {
  CallbackSite site{.run = run_info(recipe, assembly.schedule.has_value()),
                    .metrics = metric_keys(assembly.evaluators),
                    .evaluators = std::ssize(assembly.evaluators),
                    .has_gpu = recipe->device->is_gpu()};
  for (const Evaluator& evaluator : assembly.evaluators) site.eval_samples += evaluator.loader.samples_per_epoch();
  if (!assembly.schedule) return site;

  site.seed = recipe->seed.value_or(0);
  site.batch_size = recipe->train_batch_size;
  site.microbatches = recipe->grad_accum.count;
  const bool has_sam = std::ranges::any_of(
      recipe->algorithms.entries, [](const Selection::Entry& entry) { return split(entry.name, "+")[0] == "sam"; });
  site.optimizer = has_sam ? "sam" : recipe->optimizer.key();
  site.rates = [schedule = *assembly.schedule, groups = recipe->param_groups.all()](const Clock& clock) {
    const double scheduled = schedule.rate(clock);
    std::vector<double> rates = {scheduled};
    for (const ParamGroup* group : groups) {
      rates.push_back(group_rate(scheduled, schedule.base_rate, group->lr_or(schedule.base_rate)));
    }
    return rates;
  };
  return site;
}

}  // namespace

void add_callbacks(Assembly& assembly, const Recipe& recipe) {
  if (dist::is_rank0()) add_console(assembly.hooks, recipe.hparams());
  std::vector<Selection::Entry> entries = recipe->callbacks.entries;
  std::ranges::stable_sort(entries, {}, [](const Selection::Entry& entry) { return callback_of(entry).priority; });
  const CallbackSite site = site_for(assembly, recipe);
  for (const Selection::Entry& entry : entries) {
    const std::string key = "callbacks." + entry.name;
    if (!assembly.schedule && !callback_of(entry).watches_evaluation()) {
      throw recipe.error_at(key, "acts only in training, which eval does not do; remove it");
    }
    try {
      assembly.hooks.add(key, callback_of(entry).build(site));
    } catch (const BadValue& error) {
      throw recipe.error_at(key, error.what());
    }
  }
}

Loggers build_loggers(const Recipe& recipe, bool is_training) {
  Loggers loggers;
  for (const Selection::Entry& entry : recipe->loggers.entries) {
    const auto& logger = static_cast<const LoggerHparams&>(*entry.hparams);
    if (!dist::is_rank0() && !logger.is_for_every_rank()) continue;
    const std::string key = "loggers." + entry.name;
    const auto built = recipe.within(key, [&] { return logger.build(run_info(recipe, is_training)); });
    loggers.push_back(logger.keeps_artifacts() ? built : expendable(key, built));
  }
  return loggers;
}

void add_profiler(Assembly& assembly, const Recipe& recipe, bool summarises) {
  const ProfilerSite site{run_info(recipe, true), recipe->device->is_gpu(), summarises,
                          [&hooks = assembly.hooks](const Artifact& file) { hooks.keep(file); }};
  assembly.hooks.set_observer(recipe.within("", [&] { return make_profiler(recipe->profiler, site); }));
}

void begin_logging(Hooks& hooks, const Recipe& recipe, LogStart start) {
  start.recipe = recipe.to_yaml();
  for (const Setting& setting : recipe.settings()) start.settings[setting.path] = setting.text();
  for (const Selection::Entry& entry : recipe->algorithms.entries) start.algorithms.push_back(entry.name);
  start.offer = [&hooks](const Artifact& file) { hooks.keep(file); };
  hooks.begin(start);
}

void conclude(Hooks& hooks, const State& state, Result& result) {
  hooks.conclude(state, {result.status, result.to_json()},
                 [](const std::exception_ptr& failure) { log::warning(explain(failure).what()); });
  result.records = hooks.records();
}

}  // namespace trainctl
