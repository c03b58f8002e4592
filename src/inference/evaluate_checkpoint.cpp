#include "inference/evaluate_checkpoint.h"

#include <random>

#include "base/signals.h"
#include "base/stopwatch.h"
#include "checkpoint/tensor_state.h"
#include "data/published/c4.h"
#include "data/published/lm.h"
#include "inference/evaluation_source.h"
#include "inference/importance.h"
#include "inference/pretrained_data.h"
#include "loggers/metrics_log.h"
#include "recipe/recipe_changes.h"
#include "remote/confinement.h"
#include "train/assembly/assemble.h"
#include "train/assembly/assemble_device.h"
#include "train/assembly/assemble_hooks.h"
#include "train/run/stored_run.h"

namespace trainctl {
namespace {

void refuse_keys_of_training(const Recipe& recipe) {
  if (recipe->load.path) {
    throw recipe.error_at("load_path", "eval reads the checkpoint that it is given; name that file in its place");
  }
  if (recipe->profiler.schedule) {
    throw recipe.error_at("prof_schedule", "counts training batches, and eval has none; remove this key");
  }
  if (recipe->uploads()) {
    throw recipe.error_at("loggers",
                          "object_store uploads checkpoints, and eval makes none; write the result with -o FILE");
  }
}

/// Whether the checkpoint has no say in where the evaluation data comes from, or in where it is kept. Flow YAML
/// replaces all that was under its key, while a bare name or a single value keeps the rest.
bool is_data_the_users(const Recipe& recipe, const RecipeSources& sources, const std::string& checkpoint) {
  if (recipe->datadir && recipe.origin_of("datadir").source == checkpoint) return false;
  std::string_view key = recipe->val_dataset ? "val_dataset" : "train_dataset";
  if (!recipe->evaluators.entries.empty()) key = "evaluators";
  return std::ranges::any_of(sources.overrides, [&](const Override& change) {
    return change.key == key && change.action == Override::Action::set && change.words.size() == 1 &&
           trim(change.words[0]).find_first_of("{[") == 0;
  });
}

void default_to_test_split(TrainerHparams& hparams) {
  if (hparams.val_dataset || hparams.split().holds_out() || !hparams.evaluators.entries.empty()) return;
  if (hparams.train_dataset.key() == C4Data::key) {
    throw Error(ExitCode::bad_recipe,
                "val_dataset: the recipe has no evaluation data; add val_dataset='{c4: {num_samples: ..., max_seq_len: "
                "..., group_method: ...}}'");
  }
  if (auto* saved = dynamic_cast<LmData*>(&*hparams.train_dataset)) {
    saved->num_tokens = 0;
    saved->subsample_ratio = 1;
  }
  if (auto* text = dynamic_cast<SplitText*>(&*hparams.train_dataset)) {
    log::info("the recipe has no evaluation data; using the validation split of ", hparams.train_dataset.key());
    hparams.val_dataset = hparams.train_dataset;
    text->split = "validation";
    text->shuffle = text->drop_last = false;
    return;
  }
  if (!hparams.train_dataset->is_published()) {
    throw Error(ExitCode::bad_recipe,
                "val_dataset: the recipe has no evaluation data; name some after the checkpoint, or add val_dataset='{",
                hparams.train_dataset.key(), ": {path: ...}}'");
  }
  log::info("the recipe has no evaluation data; using the test split of ", hparams.train_dataset.key());
  hparams.val_dataset = hparams.train_dataset;
  auto& test_split = static_cast<PublishedData&>(*hparams.val_dataset);
  test_split.is_train = test_split.shuffle = test_split.drop_last = false;
}

void check_changes(const Recipe& trained, const Recipe& recipe, const std::string& checkpoint) {
  for (const RecipeChange& change : changes_between(trained, recipe)) {
    // The run's subset was to save time on the run's data.
    const bool is_of_data = change.path.starts_with("val_dataset") || change.path.starts_with("evaluators");
    if (is_of_data && recipe.origin_of("eval_subset_num_batches").source == checkpoint) {
      recipe->eval_subset_num_batches.reset();
    }
    if (change.path == "model.exported.path") {
      throw recipe.error_at(change.path, "eval runs the graph that the checkpoint holds; remove this key");
    }
    if (!change.path.starts_with("gaudi_config") &&
        (change.path.find("config") != std::string::npos || change.path.find("pretrained") != std::string::npos)) {
      throw recipe.error_at(change.path,
                            "eval takes the model's config and weights from the checkpoint; remove this key");
    }
  }
}

/// Some loggers follow a metrics.jsonl, and the run's own is not to be touched. It returns the one that stands in.
std::unique_ptr<ScratchFile> begin_logging_of_evaluation(Assembly& run, const Recipe& recipe, const Loggers& loggers) {
  if (loggers.empty()) return nullptr;
  const std::int64_t now = unix_microseconds();
  auto history = std::make_unique<ScratchFile>(fs::temp_directory_path() /
                                               cat("trainctl-", hex(std::random_device{}()), '-', now));
  write_file(history->path(), "");
  run.hooks.add(std::make_shared<MetricsLog>(history->path(), 0));
  for (const auto& logger : loggers) run.hooks.add(logger);
  begin_logging(run.hooks, recipe,
                {.is_training = false, .started_at = now, .clock = run.state.clock, .history = history->path()});
  return history;
}

void restore_objective(Assembly& run, const Checkpoint& stored, const std::string& name) {
  std::unique_ptr<Algorithm> keeper = run.state.model.objective->state_keeper();
  if (!keeper) return;
  // It keeps something for each tensor that was trained, and the checkpoint tells which those were.
  for (const StoreEntry& entry : run.state.tensors) {
    entry.tensor.requires_grad_(stored.tensors.contains(cat("state.", objective_state, '.', entry.name)));
  }
  keeper->begin(run.state);
  run.hooks.add(objective_state, std::move(keeper));
  restore_algorithms(stored, name, run.hooks.tensors(), run.state.tensors);
}

}  // namespace

Result evaluate_checkpoint(const std::string& checkpoint, RecipeSources sources, bool with_importance) {
  const std::optional<fs::path> named_data = take_data_argument(sources);
  StoredRun source(checkpoint);
  const Checkpoint& stored = source.checkpoint;
  if (with_importance && stored.data.kind != DataKind::table) {
    throw Error(ExitCode::bad_recipe, "--importance: the model does not read a table's columns; remove it");
  }
  Node base = source.harmless_recipe();
  if (named_data) evaluate_on(*named_data, base);
  drop_replaced_data(base, sources);
  const Recipe recipe(sources, std::move(base));
  log::set_level(recipe->console.message_level);
  refuse_keys_of_training(recipe);
  if (named_data && !recipe->val_dataset) {
    throw Error(ExitCode::bad_recipe, *named_data, ": other evaluation data is named too; remove one of them");
  }
  if (!named_data && !is_data_the_users(recipe, sources, source.name)) confine_data();
  default_to_test_split(recipe.hparams());
  check_changes(source.recipe, recipe, source.name);

  prepare_device(recipe.hparams());
  if (recipe.run_name().empty()) recipe.set_run_name("eval");
  const Loggers loggers = build_loggers(recipe, false);
  if (source.is_pretrained) {
    log::info(source.name, ": does not record what it was trained on, so every sample is scored");
    fit_to_evaluation_data(source.checkpoint.data, recipe, stored.assets());
  }
  Model model = source.model_under(recipe);
  const RunData data = open_evaluation_data(recipe, stored, source.name);
  Assembly run = assemble_for_evaluation(recipe, data, std::move(model));
  complete(run, recipe);
  restore_objective(run, stored, source.name);
  move_to_device(run, recipe.hparams());
  run.state.clock = stored.clock;
  const std::unique_ptr<ScratchFile> history = begin_logging_of_evaluation(run, recipe, loggers);
  if (!evaluate(run.state, run.hooks, *run.strategy, run.evaluators, LogLevel::fit,
                [] { return !stop_signal().empty(); })) {
    throw Error(ExitCode::interrupted, "stopped by ", stop_signal(), "; run the command again");
  }
  Result result{.run = Result::Run{.name = stored.run_name,
                                   .clock = stored.clock,
                                   .metrics = run.state.metrics,
                                   .checkpoint = source.name,
                                   .positive_class = data.positive_class_of(run.state.metrics)}};
  if (with_importance) {
    const Numbers best = stored.numbers("best");
    result.importance = permutation_importance(run, best.empty() ? "" : best.begin()->first);
  }
  conclude(run.hooks, run.state, result);
  return result;
}

}  // namespace trainctl
