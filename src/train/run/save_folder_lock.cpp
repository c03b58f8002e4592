#include "train/run/save_folder_lock.h"

#include "base/log.h"

namespace trainctl {
namespace {

fs::path lock_file(const Shelf& shelf) { return shelf.folder() / ".save-lock"; }

}  // namespace

SaveFolderLock::SaveFolderLock(const Shelf& shelf) : shelf_(shelf) {
  if (try_to_lock()) return;
  throw Error(ExitCode::bad_recipe, shelf.folder(),
              ": a live run is saving in this folder; wait for it, or put {run_name} in save_folder");
}

SaveFolderLock::~SaveFolderLock() {
  std::error_code ignored;
  if (file_ && file_->is_in_place()) fs::remove(lock_file(shelf_), ignored);
}

void SaveFolderLock::require_held() const {
  if (is_held()) return;
  throw Error(ExitCode::surroundings, shelf_.folder(),
              ": the folder or its lock was removed or moved in mid-run, and may be another run's now; if you still "
              "have it, set save_folder to where it is, and continue with --resume");
}

void SaveFolderLock::renew() {
  if (is_held()) return;
  if (shelf_.files().empty() && try_to_lock()) log::warning(shelf_.folder(), ": was removed, and is made again");
  require_held();
}

bool SaveFolderLock::try_to_lock() {
  folder_.reset();
  file_.reset();
  require_writable(shelf_.folder());
  std::optional<LockFile> folder = LockFile::acquire(shelf_.folder() / ".");
  if (!folder) return false;
  if (!shelf_.is_inside_run_folder()) {
    std::optional<LockFile> file = LockFile::acquire(lock_file(shelf_));
    if (!file) return false;
    file_.emplace(std::move(*file));
  }
  folder_.emplace(std::move(*folder));
  return true;
}

}  // namespace trainctl
