#include "train/run/resumed_run.h"

#include <algorithm>

#include "base/log.h"
#include "checkpoint/base_tensors.h"
#include "models/text/transformer_model.h"
#include "train/run/restore.h"

namespace trainctl {

namespace {

bool has_other_stoppers(const Recipe& saved, const Recipe& now, const std::vector<RecipeChange>& changes) {
  return std::ranges::any_of(saved->callbacks.entries, [&](const Selection::Entry& entry) {
    const auto is_about_it = [&](const RecipeChange& change) {
      return change.path.starts_with(cat("callbacks.", entry.name, '.'));
    };
    return callback_of(entry).may_stop_run() &&
           (std::ranges::count(now->callbacks.entries, entry.name, &Selection::Entry::name) == 0 ||
            std::ranges::any_of(changes, is_about_it));
  });
}

/// Format 1 has no fingerprint of its evaluation data.
bool may_change_scores(const RecipeChange& change) {
  const std::string last = split(change.path, ".").back();
  return ((change.path.starts_with("val_dataset") || change.path.starts_with("evaluators")) && last != "held_out") ||
         last == "eval_subset_num_batches" || last == "positive_class";
}

/// A run that began under an earlier release's default goes on under it.
void keep_earlier_defaults(const Recipe& saved, const Recipe& now) {
  const auto is_left_out = [&](const std::string& key) { return now.origin_of(key).is_default(); };
  const bool is_decoupled = now->optimizer.key() == "decoupled_adamw" && saved->optimizer.key() == "decoupled_adamw";
  if (is_decoupled && saved->optimizer->weight_decay == 0.01 && is_left_out("optimizer.decoupled_adamw.weight_decay")) {
    now->optimizer->weight_decay = saved->optimizer->weight_decay;
    log::info("the run keeps the weight_decay of 0.01 that it began with");
  }
  auto* model = dynamic_cast<TransformerModel*>(&*now->model);
  if (model != nullptr && model->use_pretrained && !saved->model->brings_weights() &&
      is_left_out(cat("model.", now->model.key(), ".use_pretrained"))) {
    model->use_pretrained = false;
    log::info("the run keeps use_pretrained: false, which it began with");
  }
}

}  // namespace

ResumedRun::ResumedRun(CheckpointFile own, const Recipe& recipe)
    : own_(std::move(own)), saved_({}, Recipe::parse_stored(own_.checkpoint.recipe, own_.path)) {
  const Checkpoint& checkpoint = own_.checkpoint;
  resolve_seed(recipe, &checkpoint);
  // A default must not delete checkpoints that the run was told to keep.
  if (recipe.origin_of("save_num_checkpoints_to_keep").is_default() && recipe.origin_of("save_folder").is_default()) {
    const std::int64_t keep = saved_->save.num_to_keep.value_or(-1);
    recipe->save.num_to_keep = keep > 0 ? std::max(keep, recipe->save.num_to_keep.value_or(0)) : keep;
  }
  keep_earlier_defaults(saved_, recipe);
  changes_ = changes_between(saved_, recipe);
  accept_changes(changes_, recipe);
}

void ResumedRun::check_data(const RunData& data, const Recipe& recipe) {
  Checkpoint& checkpoint = own_.checkpoint;
  const bool is_complete =
      checkpoint.clock.has_reached(Timeline(recipe->max_duration, recipe->scale_schedule_ratio, 1).end());
  has_changed_data_ = !data.change.empty();
  if (has_changed_data_ && !recipe->accept_changed_data) {
    throw Error(ExitCode::bad_data, "train_dataset: has changed since ", own_.path, " was saved: ", data.change,
                "; restore it, go on with accept_changed_data=true, or start a new run from it with load_path");
  }
  if (has_changed_data_ && is_complete) {
    throw recipe.error_at("max_duration", "has been reached, so no step is left for the changed data; raise it");
  }
  if (has_changed_data_) log::info("changed: train_dataset: ", data.change);
  voids_scores_ =
      data.voids_scores_of(checkpoint) || (!checkpoint.data_record && std::ranges::any_of(changes_, may_change_scores));
  if (voids_scores_) log::info("changed: the samples or the class that are scored, so earlier scores no longer count");
  const bool starts_over = has_changed_data_ || voids_scores_;
  if (starts_over) forget_scores(checkpoint, recipe);

  // A run that stopped early goes on only if what stopped it has changed.
  const Position position = Position::of(checkpoint);
  stops_early_ = position.is_stopping_early && !starts_over && !has_other_stoppers(saved_, recipe, changes_);
  is_over_ = position.has_ended() && !starts_over && (is_complete || stops_early_);
  if (is_over_) {
    const auto is_of_loggers = [](const RecipeChange& change) { return change.path.starts_with("loggers"); };
    const std::string remedy = stops_early_ ? "; it stopped early, so to go on, change or remove its stopper" : "";
    log::info(recipe.run_name(), ": already finished, at batch ", checkpoint.clock.batch,
              std::ranges::all_of(changes_, is_of_loggers) ? "" : ", so the changes have no effect" + remedy);
  }
}

std::optional<Goal> ResumedRun::goal(const Recipe& recipe) const {
  const Numbers measured = own_.checkpoint.numbers("metrics");
  const Numbers best = own_.checkpoint.numbers("best");
  std::vector<std::string> keys = recipe->evaluation_keys();
  for (const auto& [key, value] : recipe->has_open_metrics() ? measured : Numbers()) {
    if (key.starts_with("metrics/") && std::ranges::count(keys, key) == 0) keys.push_back(key);
  }
  std::erase_if(keys, [&](const std::string& key) { return !measured.contains(key); });
  std::ranges::stable_partition(keys, [&](const std::string& key) { return best.contains(key); });
  try {
    return recipe->goal(keys);
  } catch (const BadValue&) {
    return std::nullopt;  // The recipe has changed, to no effect.
  }
}

std::string ResumedRun::recipe_without_programs() const {
  const auto acts_outside = [](const Selection::Entry& entry) { return callback_of(entry).acts_outside(); };
  return std::erase_if(saved_->callbacks.entries, acts_outside) > 0 ? saved_.to_yaml() : own_.checkpoint.recipe;
}

Position ResumedRun::restore_into(Assembly& run) {
  add_base_tensors(own_.checkpoint, own_.path, true);
  Position position = restore(run, own_.checkpoint, own_.path, {});
  own_.checkpoint.tensors.clear();
  if (!stops_early_) position.reopen();
  if (has_changed_data_) recount_batches(run);
  log::info("resuming from ", own_.path, ", at batch ", run.state.clock.batch);
  explain_new_length(run);
  return position;
}

void ResumedRun::explain_new_length(const Assembly& run) const {
  const Timeline old_timeline(saved_->max_duration, saved_->scale_schedule_ratio,
                              run.loader.value().batches_per_epoch());
  if (old_timeline.end() == run.state.max_duration || run.state.is_complete()) return;
  const Schedule old{saved_->optimizer->lr, saved_->schedulers.all(), old_timeline,
                     saved_->step_schedulers_every_batch};
  const double before = old.rate(run.state.clock);
  const double after = run.schedule.value().rate(run.state.clock);
  log::info("the run now ends at ", run.state.max_duration.str(),
            ", and schedule times in dur follow the new length: the next step's rate ",
            before == after ? "stays " : cat("moves from ", significant(before, 4), " to "), significant(after, 4));
}

}  // namespace trainctl
