#include "base/lock_file.h"

#include <sys/stat.h>

#include <thread>

namespace trainctl {

std::optional<LockFile> LockFile::acquire(const fs::path& path) {
  // A process that only asks holds the lock for an instant, and a killed one takes a moment to let go of it.
  for (int tries = 0; tries <= 20; ++tries) {
    std::error_code absent;
    LockFile lock(path,
                  fs::is_directory(path, absent) ? File::to_read(path, ExitCode::environment) : File::to_append(path));
    if (lock.file_.try_lock() && lock.inode_ && lock.is_in_place()) return lock;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return std::nullopt;
}

LockFile::Inode LockFile::inode_at(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

}  // namespace trainctl
