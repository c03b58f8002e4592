#include <random>

#include "base/signals.h"
#include "base/stopwatch.h"
#include "data/c4.h"
#include "data/lm.h"
#include "io/confinement.h"
#include "loggers/metrics_log.h"
#include "train/assemble.h"
#include "train/assemble_device.h"
#include "train/assemble_hooks.h"
#include "train/commands.h"
#include "train/recipe_changes.h"
#include "train/stored_run.h"

namespace trainctl {
namespace {

/// Evaluation data named on the command line replaces the stored recipe's, whichever of the three keys each uses.
void drop_replaced_data(Node& recipe, const RecipeSources& sources) {
  constexpr std::array<std::string_view, 3> keys = {"val_dataset", "val_fraction", "evaluators"};
  for (const Override& change : sources.overrides) {
    if (std::ranges::count(keys, change.key) == 0) continue;
    std::erase_if(recipe.children, [&](const Node& value) {
      return value.key != change.key && std::ranges::count(keys, value.key) > 0;
    });
  }
}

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
  if (hparams.val_dataset || hparams.val_fraction || !hparams.evaluators.entries.empty()) return;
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
    throw Error(ExitCode::bad_recipe, "val_dataset: the recipe has no evaluation data; add val_dataset='{",
                hparams.train_dataset.key(), ": {path: ...}}'");
  }
  log::info("the recipe has no evaluation data; using the test split of ", hparams.train_dataset.key());
  hparams.val_dataset = hparams.train_dataset;
  auto& test_split = static_cast<PublishedData&>(*hparams.val_dataset);
  test_split.is_train = test_split.shuffle = test_split.drop_last = false;
}

void check_changes(const Recipe& trained, const Recipe& recipe) {
  for (const RecipeChange& change : changes_between(trained, recipe)) {
    if (change.path == "model.exported.path") {
      throw recipe.error_at(change.path, "eval runs the graph that the checkpoint holds; remove this key");
    }
    if (!change.path.starts_with("gaudi_config") &&
        (change.path.find("config") != std::string::npos || change.path.find("pretrained") != std::string::npos)) {
      throw recipe.error_at(change.path,
                            "eval takes the model's config and weights from the checkpoint; remove this key");
    }
  }
  if (recipe->val_fraction && recipe->val_fraction != trained->val_fraction) {
    log::warning("val_fraction is not the run's, so the model may be scored on samples that it was trained on");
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

}  // namespace

Result evaluate_checkpoint(const std::string& checkpoint, const RecipeSources& sources) {
  const StoredRun source(checkpoint);
  const Checkpoint& stored = source.checkpoint;
  Node base = source.harmless_recipe();
  drop_replaced_data(base, sources);
  const Recipe recipe(sources, std::move(base));
  log::set_level(recipe->console.message_level);
  refuse_keys_of_training(recipe);
  if (!is_data_the_users(recipe, sources, source.name)) confine_data();
  default_to_test_split(recipe.hparams());
  check_changes(source.recipe, recipe);

  prepare_device(recipe.hparams());
  if (recipe.run_name().empty()) recipe.set_run_name("eval");
  const Loggers loggers = build_loggers(recipe, false);
  Assembly run = assemble_for_evaluation(recipe, stored, source.model_under(recipe));
  complete(run, recipe);
  settle(run, recipe.hparams());
  run.state.clock = stored.clock;
  const std::unique_ptr<ScratchFile> history = begin_logging_of_evaluation(run, recipe, loggers);
  if (!evaluate(run.state, run.hooks, *run.strategy, run.evaluators, LogLevel::fit,
                [] { return !stop_signal().empty(); })) {
    throw Error(ExitCode::interrupted, "stopped by ", stop_signal(), "; run the command again");
  }
  Result result{
      .run = Result::Run{
          .name = stored.run_name, .clock = stored.clock, .metrics = run.state.metrics, .checkpoint = source.name}};
  conclude(run.hooks, run.state, result);
  return result;
}

}  // namespace trainctl
