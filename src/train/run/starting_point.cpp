#include "train/run/starting_point.h"

#include "distributed/launch/config.h"
#include "loggers/metrics_log.h"
#include "train/run/rank_sync.h"
#include "train/run/restore.h"
#include "train/run/resume.h"
#include "train/run/run_folder.h"
#include "train/run/tensor_sharing.h"

namespace trainctl {
namespace {

/// Whether the folder's log, up to the checkpoint's length, is the one that it had seen.
bool has_log_of(const Checkpoint& checkpoint, const fs::path& folder) {
  const std::int64_t length = log_length_at(checkpoint);
  if (length <= 0) return false;
  return MetricsLog::mark_of(RunFolder::metrics_file(folder), length) == checkpoint.number("metrics_log", "mark", -1);
}

}  // namespace

std::int64_t log_length_at(const Checkpoint& checkpoint) {
  return static_cast<std::int64_t>(checkpoint.number("metrics_log", "length"));
}

StartingPoint::StartingPoint(const Recipe& recipe, const std::optional<CheckpointDirectory>& directory,
                             const Loggers& loggers)
    : recipe_(recipe) {
  std::optional<CheckpointFile> own;
  if (dist::is_rank0() && recipe->autoresume) {
    own = find_own_checkpoint(recipe, recipe.folder(), directory.value(), loggers);
  }
  share_checkpoint(own);
  if (own) resumed_.emplace(std::move(*own), recipe);

  if (dist::is_rank0() && !resumed_ && recipe->load.path) loaded_ = fetch_load_path(recipe, recipe.folder());
  share_checkpoint(loaded_);

  resolve_seed(recipe, loaded_ ? &loaded_->checkpoint : nullptr);
  share_seed(recipe);
}

Inheritance StartingPoint::inheritance() const {
  if (resumed_) return {.checkpoint = &resumed_->own().checkpoint, .name = resumed_->own().path, .is_resumed = true};
  if (loaded_) return {.checkpoint = &loaded_->checkpoint, .name = loaded_->path};
  return {};
}

void StartingPoint::check_data(const RunData& data) {
  stamps_ = {.data = data.stamp, .subject = data.subject};
  if (resumed_) resumed_->check_data(data, recipe_);
  if (!loaded_) return;
  if (dist::is_rank0()) stamps_.start = weights_stamp(loaded_->checkpoint);
  prepare_start(*loaded_, data, recipe_);
}

StartingPoint::Restored StartingPoint::restore_into(Assembly& run, const RunData& data) {
  Restored restored;
  if (resumed_) {
    const Checkpoint& checkpoint = resumed_->own().checkpoint;
    restored.position = resumed_->restore_into(run);
    restored.log_length = log_length_at(checkpoint);
    restored.continuation = RunContinuation{.resumed = &checkpoint,
                                            .evaluation = data.provenance.record.evaluation,
                                            .voids_scores = resumed_->voids_scores()};
    return restored;
  }
  if (loaded_) {
    restored = restore_loaded(*loaded_, run, data);
    loaded_.reset();
  }
  share_weights(run.state.model, run.state.tensors);
  return restored;
}

StartingPoint::Restored StartingPoint::restore_loaded(CheckpointFile& loaded, Assembly& run,
                                                      const RunData& data) const {
  Restored restored{.position = start_from(loaded, run, recipe_)};
  const Checkpoint& checkpoint = loaded.checkpoint;
  if (checkpoint.weights_only) return restored;

  // Going back to one of the folder's own checkpoints keeps the log up to there, and the best so far.
  const bool keeps_log = has_log_of(checkpoint, recipe_.folder());
  if (keeps_log || (checkpoint.run_name == recipe_.run_name() && RunFolder::is_used(recipe_.folder()))) {
    restored.continuation = RunContinuation{.evaluation = data.provenance.record.evaluation,
                                            .voids_scores = data.voids_scores_of(checkpoint)};
  }
  if (keeps_log) restored.log_length = log_length_at(checkpoint);
  return restored;
}

}  // namespace trainctl
