#pragma once

#include <optional>
#include <string>

#include "base/lock_file.h"

namespace trainctl {

struct RunPlace {
  fs::path output_dir;
  std::string run_name;
};

/// A run's own folder, locked for as long as this lives. A folder made here that stays empty is removed again.
class RunFolder {
 public:
  /// Throws if a live run has the folder.
  explicit RunFolder(fs::path path);
  RunFolder(RunFolder&&) = delete;
  ~RunFolder();

  const fs::path& path() const { return path_; }
  /// Throws if the folder or its lock has been removed, moved or replaced.
  void require_held() const;

  static fs::path recipe_file(const fs::path& folder) { return folder / "recipe.yaml"; }
  static fs::path metrics_file(const fs::path& folder) { return folder / "metrics.jsonl"; }
  static fs::path result_file(const fs::path& folder) { return folder / "result.json"; }
  static fs::path confusion_file(const fs::path& folder) { return folder / "confusion.json"; }
  static fs::path plots_file(const fs::path& folder) { return folder / "plots.json"; }
  static fs::path identity_file(const fs::path& folder) { return folder / ".identity"; }

  /// Whether a run has started in the folder.
  static bool is_used(const fs::path& folder) {
    return path_exists(metrics_file(folder)) || path_exists(result_file(folder));
  }
  static bool is_live(const fs::path& folder);
  /// The keys that lead to `folder`, which may have been moved or renamed since the run was called `run_name`.
  static RunPlace place_of(const fs::path& folder, std::string run_name);

 private:
  fs::path path_;
  LockFile lock_;
};

/// `<Unix seconds>-<word>-<word>`, with its folder made in `output_dir`, so that no other launch can pick the same.
std::string reserve_random_name(const fs::path& output_dir);

}  // namespace trainctl
