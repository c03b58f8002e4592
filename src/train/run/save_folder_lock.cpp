#include "train/run/save_folder_lock.h"

#include "base/log.h"

namespace trainctl {
namespace {

fs::path lock_file(const CheckpointDirectory& directory) { return directory.folder() / ".save-lock"; }

}  // namespace

SaveFolderLock::SaveFolderLock(const CheckpointDirectory& directory) : directory_(directory) {
  if (try_to_lock()) return;
  throw Error(ExitCode::bad_recipe, directory.folder(),
              ": a live run is saving in this folder; wait for it, or put {run_name} in save_folder");
}

SaveFolderLock::~SaveFolderLock() {
  std::error_code ignored;
  if (file_ && file_->is_in_place()) fs::remove(lock_file(directory_), ignored);
}

void SaveFolderLock::require_held() const {
  if (is_held()) return;
  throw Error(ExitCode::environment, directory_.folder(),
              ": the folder or its lock was removed or moved in mid-run, and may be another run's now; if you still "
              "have it, set save_folder to where it is, and continue with --resume");
}

void SaveFolderLock::renew() {
  if (is_held()) return;
  if (directory_.files().empty() && try_to_lock()) {
    log::warning(directory_.folder(), ": was removed, and is made again");
  }
  require_held();
}

bool SaveFolderLock::try_to_lock() {
  folder_.reset();
  file_.reset();
  require_writable(directory_.folder());
  std::optional<LockFile> folder = LockFile::acquire(directory_.folder() / ".");
  if (!folder) return false;
  if (!directory_.is_inside_run_folder()) {
    std::optional<LockFile> file = LockFile::acquire(lock_file(directory_));
    if (!file) return false;
    file_.emplace(std::move(*file));
  }
  folder_.emplace(std::move(*folder));
  return true;
}

}  // namespace trainctl
