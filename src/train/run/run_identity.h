#pragma once

#include <cstdint>
#include <optional>

#include "checkpoint/checkpoint_directory.h"
#include "train/run/run_stamps.h"

namespace trainctl {

/// Which run a folder belongs to. It is on disk before the first step, so a run that replaces another under
/// `save_overwrite` is never confused with it, even if it dies before it has saved.
struct RunIdentity {
  std::int64_t started_at = 0;  ///< As in its checkpoints.
  fs::path run_folder;
  fs::path save_folder;
  RunStamps stamps;  ///< Empty for a run of format 1.

  /// Its save folder, if that holds files, lies outside the run's folder, and is not the directory's.
  std::optional<fs::path> saved_elsewhere(const CheckpointDirectory& directory) const;

  /// All empty if the folder has none.
  static RunIdentity read(const fs::path& run_folder);
  /// Records that `run_folder` holds the run of `resumed`, which keeps its `start`, or else one that starts now.
  static RunIdentity claim(const fs::path& run_folder, const std::optional<CheckpointDirectory>& directory,
                           const Checkpoint* resumed, RunStamps stamps);
};

/// Throws if the folder is a copy of another that still exists, and the two would write over each other's checkpoints.
void require_own_save_folder(const fs::path& run_folder, const CheckpointDirectory& directory);

}  // namespace trainctl
