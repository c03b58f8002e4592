#pragma once

#include <cstdint>
#include <optional>

#include "loggers/metrics_log.h"
#include "train/checkpointer.h"
#include "train/run/folder_guard.h"
#include "train/run/starting_point.h"

namespace trainctl {

/// Makes the run's folder, its `save_folder` and its loggers this run's. It takes two steps: the constructor locks the
/// run's folder, and `claim` writes in it only once every rank is ready to train. So a run that cannot start changes
/// nothing. Every rank has one, but only rank 0 looks after the folders.
class FolderClaim {
 public:
  /// Names the run, and throws if a new one would overwrite another. A collective.
  explicit FolderClaim(const Recipe& recipe);
  FolderClaim(FolderClaim&&) = delete;

  fs::path path() const { return recipe_.folder(); }
  /// Nothing with saving off.
  const std::optional<CheckpointDirectory>& directory() const { return directory_; }
  const Loggers& loggers() const { return loggers_; }
  FolderGuard& guard() { return guard_; }

  /// Locks `save_folder`, finds the best checkpoint so far, and records whose the folder is. `best_goal` is nothing if
  /// the run keeps no best checkpoint. A collective.
  Checkpointer::Start claim(const StartingPoint& from, const std::optional<RunContinuation>& continuation,
                            const std::optional<Goal>& best_goal, bool is_sharded);
  /// For rank 0, after `claim`. Writes the recipe, and adds the hooks that write the folder's other files.
  MetricsLog& open_outputs(Assembly& run, const ResumedRun* resumed, std::int64_t log_length,
                           std::optional<BestScore> best);
  /// For rank 0, in place of those two if the run has ended before. It completes the folder and the object stores,
  /// which a kill or an empty disk may have left short.
  void claim_finished(const ResumedRun& resumed, const RunStamps& stamps);

  void start_loggers(Hooks& hooks, const Clock& clock, std::int64_t started_at) const;

 private:
  bool must_be_new() const;
  /// Returns the run's `started_at`.
  std::int64_t record_identity(const ResumedRun* resumed, const RunStamps& stamps) const;
  void remove_fragments(const ResumedRun* resumed) const;

  const Recipe& recipe_;
  std::optional<CheckpointDirectory> directory_;
  FolderGuard guard_;
  Loggers loggers_;
};

}  // namespace trainctl
