#include "base/signals.h"
#include "checkpoint/tensor_state.h"
#include "train/assemble.h"
#include "train/commands.h"

namespace trainctl {
namespace {

/// The stored recipe without what acts on the world. A checkpoint may come from a stranger.
Node recipe_for_evaluation(const Checkpoint& checkpoint, const std::string& name) {
  Node recipe = Recipe::parse_stored(checkpoint.recipe, name);
  std::erase_if(recipe.children, [](const Node& value) {
    return value.key == "callbacks" || value.key == "loggers" || value.key == "autoresume" ||
           value.key == "console_stream" || value.key.starts_with("load_") || value.key.starts_with("save_");
  });
  return recipe;
}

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

void default_to_test_split(TrainerHparams& hparams) {
  if (hparams.val_dataset || hparams.val_fraction || !hparams.evaluators.entries.empty()) return;
  log::info("the recipe has no evaluation data; using the test split of ", hparams.train_dataset.key());
  hparams.val_dataset = hparams.train_dataset;
  hparams.val_dataset->is_train = hparams.val_dataset->shuffle = hparams.val_dataset->drop_last = false;
}

}  // namespace

Result evaluate_checkpoint(const std::string& checkpoint, const RecipeSources& sources) {
  const LoadSettings source{.path = NameTemplate::literal(checkpoint)};
  const std::string name = source.shown_path();
  const Checkpoint stored = source.fetch(fs::temp_directory_path());
  Node base = recipe_for_evaluation(stored, name);
  drop_replaced_data(base, sources);
  const Recipe recipe(sources, std::move(base));
  log::set_level(recipe->console.message_level);
  if (recipe->load.path) {
    throw recipe.error_at("load_path", "eval reads the checkpoint that it is given; name that file in its place");
  }
  if (!recipe->loggers.entries.empty()) {
    throw recipe.error_at("loggers",
                          "object_store uploads checkpoints, and eval makes none; write the result with -o FILE");
  }
  default_to_test_split(recipe.hparams());
  if (const Recipe trained({}, recipe_for_evaluation(stored, name));
      recipe->val_fraction && (recipe->val_fraction != trained->val_fraction || recipe->seed != trained->seed)) {
    log::warning(
        "val_fraction or seed is not the run's, so the model was trained on some of the samples that it is scored on");
  }

  prepare_device(recipe.hparams());
  Assembly run = assemble_for_evaluation(recipe, stored.data);
  complete(run, recipe.hparams());
  restore_model(stored, name, run.state.tensors, true);
  run.state.clock = stored.clock;
  if (!evaluate(run.state, run.hooks, run.evaluators, LogLevel::fit, [] { return !stop_signal().empty(); })) {
    throw Error(ExitCode::interrupted, "stopped by ", stop_signal(), "; run the command again");
  }
  return {.run = Result::Run{
              .name = stored.run_name, .clock = stored.clock, .metrics = run.state.metrics, .checkpoint = name}};
}

}  // namespace trainctl
