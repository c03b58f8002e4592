#pragma once

#include "base/lock_file.h"
#include "checkpoint/checkpoint_directory.h"

namespace trainctl {

/// Makes a run the only live writer of its `save_folder`.
class SaveFolderLock {
 public:
  /// Makes the folder. Throws if a live run has it. The directory must outlive this.
  explicit SaveFolderLock(const CheckpointDirectory& directory);
  SaveFolderLock(SaveFolderLock&&) = delete;
  ~SaveFolderLock();

  /// Throws if the folder is no longer the one that was locked.
  void require_held() const;
  /// Takes a folder that has been deleted again, unless another run has come to use it.
  void renew();

 private:
  bool try_to_lock();
  bool is_held() const { return folder_ && folder_->is_in_place() && (!file_ || file_->is_in_place()); }

  const CheckpointDirectory& directory_;
  std::optional<LockFile> folder_;
  /// Network file systems lock only files. Inside a run's folder, that one's lock does this.
  std::optional<LockFile> file_;
};

}  // namespace trainctl
