#pragma once

#include <optional>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/save_settings.h"
#include "core/logger.h"

namespace trainctl {

struct CheckpointFile {
  fs::path path;
  Checkpoint checkpoint;
};

/// A run's save folder: the names that checkpoints get in it, and those that are there.
class CheckpointDirectory {
 public:
  /// Saving must be on in `settings`, which must outlive the directory.
  CheckpointDirectory(const SaveSettings& settings, const fs::path& output_dir, const std::string& run_name);

  const SaveSettings& settings() const { return settings_; }
  const fs::path& folder() const { return folder_; }
  fs::path file_for(const Clock& clock) const { return folder_ / name(settings_.filename, clock); }
  /// Empty if it has no name.
  fs::path best_file() const { return settings_.best_filename ? folder_ / name(*settings_.best_filename, {}) : ""; }
  bool is_inside_run_folder() const { return is_inside_run_folder_; }
  /// Whether a checkpoint here is of this run, or of one that it replaces.
  bool is_of_this_name(const Checkpoint& header) const { return is_inside_run_folder_ || header.run_name == run_name_; }
  /// Where a checkpoint from an object store waits until it has been verified.
  fs::path download_folder() const { return folder_ / ".download"; }
  std::optional<fs::path> latest_link(const Clock& clock) const;
  /// The names of all ranks' files, for the checkpoint at `first`. No other step's has any but the first of them, nor
  /// has any save with another `mark`.
  std::vector<std::string> shard_names(const fs::path& first, const Clock& clock, int ranks,
                                       const std::string& mark) const;
  /// How loggers are told of the checkpoint at `clock`; nothing if uploads are off.
  std::optional<Artifact> artifact_for(const Clock& clock) const;
  std::optional<Artifact> best_artifact(const Clock& clock) const;

  /// The files that have a checkpoint's name.
  std::vector<fs::path> files() const;
  /// The headers of this run's checkpoints, oldest first. Those of runs that started before `since` have been replaced.
  /// Files that cannot be read go to `unreadable`.
  std::vector<CheckpointFile> headers(std::int64_t since, std::vector<std::string>& unreadable) const;
  /// This run's newest checkpoint that is whole, with a warning for each newer one. Throws if there are only bad ones.
  std::optional<CheckpointFile> newest(std::int64_t since) const;
  /// Removes what a killed run left half written.
  void remove_fragments() const;
  /// Removes the run's shards that no checkpoint lists: their first file never came, or has been replaced or removed.
  void remove_orphaned_shards(const Checkpoint& newest) const;

 private:
  std::string name(const NameTemplate& pattern, const Clock& clock) const {
    return pattern.fill(with_clock(placeholders_, clock));
  }
  std::vector<fs::path> all_entries() const;
  bool is_named_by(const NameTemplate& pattern, const fs::path& path, bool for_any_rank = false) const;

  const SaveSettings& settings_;
  std::string run_name_;
  Placeholders placeholders_;
  fs::path folder_;
  bool is_inside_run_folder_;
};

}  // namespace trainctl
