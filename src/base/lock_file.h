#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/files.h"

namespace trainctl {

/// A lock on a file or a folder, which knows when its path has come to lead elsewhere.
class LockFile {
 public:
  /// Makes a file if nothing is there. Nothing if another process still has the lock after a second.
  static std::optional<LockFile> acquire(const fs::path& path);

  bool is_in_place() const { return inode_at(path_) == inode_; }

 private:
  using Inode = std::optional<std::pair<std::uint64_t, std::uint64_t>>;

  LockFile(fs::path path, File file) : path_(std::move(path)), file_(std::move(file)), inode_(inode_at(path_)) {}
  static Inode inode_at(const fs::path& path);

  fs::path path_;
  File file_;  ///< While it is open, no other file gets its inode.
  Inode inode_;
};

}  // namespace trainctl
