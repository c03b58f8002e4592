#include "train/resumed_run.h"

#include <algorithm>

#include "train/recipe_changes.h"
#include "train/restore.h"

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

void warn_of_other_scores(const Recipe& now, const std::vector<RecipeChange>& changes) {
  const auto changes_scores = [](const RecipeChange& change) {
    return change.path.starts_with("val_dataset") || change.path.starts_with("evaluators") ||
           change.path == "eval_subset_num_batches";
  };
  const auto may_stop = [](const Selection::Entry& entry) { return callback_of(entry).may_stop_run(); };
  if (std::ranges::any_of(changes, changes_scores) &&
      (now->save.best_metric || std::ranges::any_of(now->callbacks.entries, may_stop))) {
    log::warning(
        "the best score so far still counts, though it is from the earlier evaluation data; if that was other data, "
        "start a new run with load_path");
  }
}

}  // namespace

ResumedRun::ResumedRun(Shelved own, const Recipe& recipe)
    : own_(std::move(own)), saved_({}, Recipe::parse_stored(own_.checkpoint.recipe, own_.path)) {
  const Checkpoint& checkpoint = own_.checkpoint;
  settle_seed(recipe, &checkpoint);
  // A default must not delete checkpoints that the run was told to keep.
  if (recipe.origin_of("save_num_checkpoints_to_keep").is_default() && recipe.origin_of("save_folder").is_default()) {
    recipe->save.num_to_keep = saved_->save.num_to_keep;
  }
  const std::vector<RecipeChange> changes = changes_between(saved_, recipe);
  accept_changes(changes, recipe);
  warn_of_other_scores(recipe, changes);

  // A run that stopped early goes on only if what stopped it has changed.
  const Position position = Position::of(checkpoint);
  stops_early_ = position.is_stopping_early && !has_other_stoppers(saved_, recipe, changes);
  const bool is_complete =
      checkpoint.clock.has_reached(Timeline(recipe->max_duration, recipe->scale_schedule_ratio, 1).end());
  is_over_ = position.has_ended() && (is_complete || stops_early_);
  if (is_over_) {
    const auto is_of_loggers = [](const RecipeChange& change) { return change.path.starts_with("loggers"); };
    log::info(recipe.run_name(), ": already finished, at batch ", checkpoint.clock.batch,
              std::ranges::all_of(changes, is_of_loggers) ? "" : ", so the changes have no effect");
  }
}

std::string ResumedRun::recipe_without_programs() const {
  const auto acts_outside = [](const Selection::Entry& entry) { return callback_of(entry).acts_outside(); };
  return std::erase_if(saved_->callbacks.entries, acts_outside) > 0 ? saved_.to_yaml() : own_.checkpoint.recipe;
}

Position ResumedRun::restore_into(Assembly& run) {
  Position position = restore(run, own_.checkpoint, own_.path, {});
  own_.checkpoint.tensors.clear();
  if (!stops_early_) position.reopen();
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
