#include "train/run/restore.h"

#include <algorithm>
#include <random>

#include "checkpoint/base_tensors.h"
#include "config/binding.h"
#include "models/hub/head_units.h"
#include "models/hub/source_adapter.h"
#include "nn/layers/lora_layer.h"
#include "train/run/run_checkpoint.h"

namespace trainctl {

namespace {

/// A top-level key of the recipe that `load_path` was trained under. Null if it has none.
Node trained_with(std::string_view key, const Checkpoint& loaded, const Recipe& recipe) {
  if (loaded.recipe.empty()) return {};
  const Node stored = Recipe::parse_stored(loaded.recipe, recipe->load.shown_path());
  const Node* value = stored.find(key);
  return value != nullptr ? *value : Node();
}

std::optional<Lora> trained_lora(const Checkpoint& loaded, const Recipe& recipe) {
  const Node written = trained_with("lora", loaded, recipe);
  if (written.is_none()) return lora_of({}, loaded.assets());
  Lora trained;
  Problems problems;
  read_hparams(trained, written, problems);
  return trained;
}

/// Its adapters would be dropped, or count for more or less than they were trained to.
void require_same_adapters(const Lora& trained, const Recipe& recipe, const Model& model) {
  if (!recipe->load.ignore_keys.empty()) return;
  const std::optional<Lora> now = lora_of(recipe->lora, model.assets);
  if (now && now->alpha_or_default() == trained.alpha_or_default()) return;
  throw recipe.error_at("load_path",
                        cat("was trained with lora of rank ", trained.rank, " and alpha ", trained.alpha_or_default(),
                            "; set the same here, or load what trainctl export makes of it"));
}

/// The new run's frozen weights are then those of the checkpoint's base, at its commit.
void take_over_base(CheckpointFile& start, Model& model) {
  const std::optional<BaseWeights> base = left_to_base(start.checkpoint, start.path);
  if (!base) return;
  const std::optional<BaseWeights> of_recipe = BaseWeights::among(model.assets, "the model");
  add_base_tensors(start.checkpoint, start.path, of_recipe && of_recipe->source == base->source);
  model.assets[BaseWeights::asset] = base->to_json();
}

void require_same_surgery(const Checkpoint& loaded, const Recipe& recipe) {
  const Node algorithms = trained_with("algorithms", loaded, recipe);
  for (const Node& entry : algorithms.children) {
    const auto is_same = [&](const Selection::Entry& own) {
      return split(own.name, "+")[0] == split(entry.key, "+")[0];
    };
    if (changes_model(entry.key) && std::ranges::none_of(recipe->algorithms.entries, is_same)) {
      throw recipe.error_at("load_path", cat("was trained with ", entry.key,
                                             ", which changes the model; add it to "
                                             "algorithms, or load the bare weights that trainctl export writes"));
    }
  }
}

}  // namespace

void resolve_seed(const Recipe& recipe, const Checkpoint* start) {
  if (!recipe->seed && start != nullptr && !start->recipe.empty() &&
      (!start->weights_only || recipe->split().holds_out())) {
    const Node stored = Recipe::parse_stored(start->recipe, "the checkpoint");
    if (const Node* seed = stored.find("seed")) recipe->seed = Codec<std::optional<std::int64_t>>::read(*seed);
  }
  if (!recipe->seed) recipe->seed = std::random_device{}();
}

CheckpointFile fetch_load_path(const Recipe& recipe, const fs::path& scratch_folder) {
  const LoadSettings load = with_folder_resolved(recipe->load);
  Checkpoint checkpoint = load.fetch(scratch_folder);
  checkpoint.weights_only = checkpoint.weights_only || load.weights_only || !load.ignore_keys.empty();
  return {load.shown_path(), std::move(checkpoint)};
}

void prepare_start(CheckpointFile& loaded, const RunData& data, const Recipe& recipe) {
  Checkpoint& checkpoint = loaded.checkpoint;
  const bool is_new_training = !checkpoint.weights_only && !data.change.empty() && !recipe->accept_changed_data;
  checkpoint.weights_only = checkpoint.weights_only || is_new_training;
  std::string how = checkpoint.weights_only ? ", taking only its weights" : cat(", at batch ", checkpoint.clock.batch);
  if (is_new_training) how += ", since train_dataset is other data: " + data.change;
  log::info("starting from ", loaded.path, how);
  forget_scores(checkpoint, recipe);
  if (!checkpoint.weights_only) return;
  const Node algorithms = trained_with("algorithms", checkpoint, recipe);
  for (const Node& entry : algorithms.children) {
    const std::string algorithm = "algorithms." + entry.key;
    if (checkpoint.number(algorithm, "stands_for_model") != 0 && checkpoint.number(algorithm, "updates") > 0) {
      adopt_average(checkpoint, algorithm);
    }
  }
}

void forget_scores(Checkpoint& checkpoint, const Recipe& recipe) {
  for (const Selection::Entry& entry : recipe->callbacks.entries) {
    if (callback_of(entry).may_stop_run()) checkpoint.state.erase("callbacks." + entry.name);
  }
  std::erase_if(checkpoint.state["metrics"], [](const auto& metric) {
    return metric.first.starts_with("metrics/") || metric.first.starts_with(baseline_prefix);
  });
  checkpoint.state["loop"]["evaluated_batch"] = -1;
}

void recount_batches(Assembly& run) {
  Clock& clock = run.state.clock;
  const Loader& loader = run.loader.value();
  const std::int64_t in_epoch = loader.batches_in(std::min(clock.sample_in_epoch, loader.samples_per_epoch()));
  const std::int64_t in_all = (clock.epoch * loader.batches_per_epoch()) + in_epoch;
  if (run.state.max_duration.unit != Unit::epoch || in_all == clock.batch) return;
  log::info("an epoch now has ", loader.batches_per_epoch(), " batches, so the ", clock.batch,
            " that are done count as ", in_all);
  clock.batch = in_all;
  clock.batch_in_epoch = in_epoch;
}

Position restore(Assembly& run, const Checkpoint& checkpoint, const std::string& name, const RestoreOptions& options) {
  State& state = run.state;
  restore_model(checkpoint, name, state.tensors, options);
  if (checkpoint.weights_only) return {};
  restore_optimizer(checkpoint, name, *state.optimizer, state.tensors, run.strategy->is_sharded());
  restore_algorithms(checkpoint, name, run.hooks.tensors(), state.tensors);
  state.clock = checkpoint.clock;
  state.metrics = checkpoint.numbers("metrics");
  state.epoch_losses = {checkpoint.number("epoch_losses", "sum"),
                        std::llround(std::clamp(checkpoint.number("epoch_losses", "steps"), 0.0, 1e15))};
  try {
    run.hooks.load(checkpoint.state);
    if (state.loss_scaler && checkpoint.state.contains("loss_scaler")) {
      state.loss_scaler->load(checkpoint.state.at("loss_scaler"));
    }
  } catch (const std::out_of_range&) {
    throw Error(ExitCode::bad_data, name,
                ": the saved state of a callback or an algorithm is incomplete; use another checkpoint");
  }
  if (state.automatic_microbatches) {
    state.automatic_microbatches = std::llround(std::clamp(checkpoint.number("grad_accum", "count", 1), 1.0, 1e12));
  }
  return Position::of(checkpoint);
}

Position start_from(CheckpointFile& start, Assembly& run, const Recipe& recipe) {
  const Checkpoint& loaded = start.checkpoint;
  const LoadSettings& load = recipe->load;
  const std::optional<Lora> lora = trained_lora(loaded, recipe);
  if (lora) require_same_adapters(*lora, recipe, run.state.model);
  require_same_surgery(loaded, recipe);
  take_over_base(start, run.state.model);
  Position position;
  RestoreOptions options{load.strict_model_weights, loaded.weights_only, load.ignore_keys};
  if (loaded.weights_only && !lora) {
    options.is_optional = [](const std::string& name) { return is_adapter_weight(name); };
  }
  // There and back, so that a head which is not loaded stays as it is.
  const bool has_own_units = loaded.recipe.empty() && run.state.model.transformers;
  if (has_own_units) give_head_own_units(run.state.model, run.data.target);
  try {
    position = restore(run, loaded, start.path, options);
  } catch (const BadKey& error) {
    throw recipe.error_in("", error);
  }
  if (has_own_units) standardise_head(run.state.model, run.data.target);
  position.reopen();
  recount_batches(run);
  if (run.state.is_complete()) {
    throw recipe.error_at("load_path",
                          "has reached max_duration, so no step is left; raise max_duration, set "
                          "load_weights_only=true, or score it with trainctl eval");
  }
  return position;
}

}  // namespace trainctl
