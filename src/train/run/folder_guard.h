#pragma once

#include <memory>
#include <optional>

#include "core/hooks.h"
#include "train/checkpointer.h"
#include "train/run/run_folder.h"
#include "train/run/save_folder_lock.h"

namespace trainctl {

/// The locks that rank 0 holds on a run's folders, and the checks that keep it from writing once it has lost them.
class FolderGuard {
 public:
  void lock_run_folder(const fs::path& folder) { run_folder_.emplace(folder); }
  void lock_save_folder(const CheckpointDirectory& directory) { save_folder_.emplace(directory); }

  /// Each throws if a folder that was locked is no longer this run's.
  void require_run_folder() const;
  void require_both() const;

  /// With shards, no rank writes before rank 0 has looked.
  Checkpointer::Guards for_saving(bool is_sharded);
  /// It goes before the callbacks that write in the run's folder.
  std::unique_ptr<Callback> make_callback() const;

 private:
  std::optional<RunFolder> run_folder_;
  std::optional<SaveFolderLock> save_folder_;
};

}  // namespace trainctl
