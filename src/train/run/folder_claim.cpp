#include "train/run/folder_claim.h"

#include "base/log.h"
#include "callbacks/diagnostics_log.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "train/run/rank_sync.h"
#include "train/run/resume.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

/// A recipe.yaml that no run has written is about to be replaced.
void keep_users_recipe(const fs::path& folder) {
  const fs::path file = RunFolder::recipe_file(folder);
  if (!path_exists(file) || RunFolder::is_used(folder) || RunIdentity::read(folder).started_at != 0) return;
  const fs::path copy = folder / "recipe.original.yaml";
  write_file(copy, read_file(file));
  log::warning(file, ": becomes the run's resolved recipe; what it held is in ", copy);
}

}  // namespace

FolderClaim::FolderClaim(const Recipe& recipe) : recipe_(recipe) {
  require_same_recipe(recipe);
  if (dist::is_rank0()) guard_.lock_run_folder(place_run(recipe));
  share_name(recipe);
  if (recipe->save.folder) directory_.emplace(recipe->save, recipe->output_dir, recipe.run_name());
  if (must_be_new()) require_unused(path(), directory_);
  loggers_ = build_loggers(recipe, true);
  if (must_be_new() && directory_) require_unused_remotely(*directory_, loggers_);
}

Checkpointer::Start FolderClaim::claim(const StartingPoint& from, const std::optional<RunContinuation>& continuation,
                                       const std::optional<Goal>& best_goal, bool is_sharded) {
  dist::barrier();  // A run that some rank cannot start leaves nothing.
  const ResumedRun* resumed = from.resumed();
  Checkpointer::Start start;
  if (resumed != nullptr) start = {.resumed = &resumed->own(), .is_saved = !resumed->voids_scores()};
  if (best_goal) start.best = BestScore{.goal = *best_goal};

  if (dist::is_rank0() && directory_) {
    guard_.lock_save_folder(*directory_);
    if (must_be_new()) require_unused(*directory_);  // Another run may have come and gone while the data was read.
    if (continuation && best_goal) start.best = recover_best(*directory_, *best_goal, *continuation);
    start.replaces_best = !continuation && replaces_best(*directory_, best_goal.has_value());
  }
  if (directory_ && is_sharded) require_shared_folder(directory_->folder());
  if (dist::is_rank0()) {
    guard_.require_both();
    keep_users_recipe(path());
    start.started_at = record_identity(resumed, from.stamps());
  }

  std::vector started_at = {start.started_at};
  dist::share(started_at);
  start.started_at = started_at[0];
  if (start.best) share_best(*start.best);
  return start;
}

MetricsLog& FolderClaim::open_outputs(Assembly& run, const ResumedRun* resumed, std::int64_t log_length,
                                      std::optional<BestScore> best) {
  remove_fragments(resumed);
  const auto log = std::make_shared<MetricsLog>(RunFolder::metrics_file(path()), log_length);
  write_file(RunFolder::recipe_file(path()), recipe_.to_stored_yaml());
  fs::remove(RunFolder::result_file(path()));
  run.hooks.add(log);
  run.hooks.add("folder", guard_.make_callback());
  if (best) best->sample = -1;  // An evaluation that is made again counts, since a kill may have left it unwritten.
  const auto is_best = [best](const State& state) mutable { return !best || best->offer(state.metrics, state.clock); };
  run.hooks.add("confusion", make_diagnostics_log(RunFolder::confusion_file(path()), RunFolder::plots_file(path()),
                                                  run.data, is_best));
  if (resumed != nullptr) catch_up(resumed->own(), recipe_, path(), directory_.value(), loggers_);
  return *log;
}

void FolderClaim::claim_finished(const ResumedRun& resumed, const RunStamps& stamps) {
  guard_.lock_save_folder(directory_.value());
  remove_fragments(&resumed);
  record_identity(&resumed, stamps);
  if (!path_exists(RunFolder::recipe_file(path()))) {
    write_file(RunFolder::recipe_file(path()), resumed.recipe_without_programs());
  }
  MetricsLog(RunFolder::metrics_file(path()), log_length_at(resumed.own().checkpoint)).sync();
  catch_up(resumed.own(), recipe_, path(), directory_.value(), loggers_);
}

void FolderClaim::start_loggers(Hooks& hooks, const Clock& clock, std::int64_t started_at) const {
  for (const auto& logger : loggers_) hooks.add(logger);
  begin_logging(hooks, recipe_,
                {.can_resume = recipe_->can_resume(),
                 .started_at = started_at,
                 .clock = clock,
                 .history = RunFolder::metrics_file(path())});
}

bool FolderClaim::must_be_new() const { return dist::is_rank0() && !recipe_->autoresume && !recipe_->save.overwrite; }

std::int64_t FolderClaim::record_identity(const ResumedRun* resumed, const RunStamps& stamps) const {
  const Checkpoint* checkpoint = resumed != nullptr ? &resumed->own().checkpoint : nullptr;
  return RunIdentity::claim(path(), directory_, checkpoint, stamps).started_at;
}

void FolderClaim::remove_fragments(const ResumedRun* resumed) const {
  if (!directory_) return;
  directory_->remove_fragments();
  if (resumed != nullptr) directory_->remove_orphaned_shards(resumed->own().checkpoint);
}

}  // namespace trainctl
