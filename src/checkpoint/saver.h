#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <set>

#include "checkpoint/checkpoint_directory.h"

namespace trainctl {

/// Writes checkpoints on a thread of its own, from one snapshot whose memory is used again and again.
class Saver {
 public:
  struct Job {
    bool as_newest = false;
    bool as_best = false;
    /// Due only to `save_max_gap`. It is not uploaded, and is kept only while it is one of the newest two.
    bool is_interim = false;
    /// Whether the best file is that of a replaced run, and goes once this run has a checkpoint.
    bool drops_best = false;
  };
  struct OwnFile {
    fs::path path;
    bool is_interim = false;
  };
  /// All are called on the writing thread.
  struct Listeners {
    std::function<void()> before_writing;
    std::function<void(const Artifact&)> written;
    /// Throws if the folder is no longer this run's.
    std::function<void()> before_naming = [] {};
  };

  /// Every rank has a saver then, and gives it the same jobs.
  struct Sharding {
    /// The step that the process started from may be on disk in another layout. Its new shards get `mark` in their
    /// names.
    std::int64_t first_batch = 0;
    std::string mark;
  };

  /// `own_files` are the run's earlier checkpoints, oldest first. No other is pruned.
  Saver(CheckpointDirectory directory, std::deque<OwnFile> own_files, Listeners listeners,
        std::optional<Sharding> sharding = std::nullopt);

  /// The snapshot, to be filled. It waits for the last write.
  Checkpoint& snapshot();
  /// Weights that are not finite are never saved, except those that the snapshot has so now, such as attention masks.
  /// The `unchanging` tensors are not looked at.
  void accept_present_infinities(std::set<std::string> unchanging);
  void start_writing(Job job);
  /// Throws if the last write has failed. It does not wait.
  void check();
  /// Waits for the last write, and throws if it failed.
  void finish();
  /// The newest checkpoint on disk. It waits for the last write.
  std::optional<fs::path> newest() const;
  /// How long the last finished write took.
  double write_seconds() const { return write_seconds_; }

 private:
  void write(Job job);
  void write_as(const fs::path& file);
  void write_newest(Job job);
  void prune();

  CheckpointDirectory directory_;
  std::deque<OwnFile> own_files_;
  Listeners listeners_;
  std::optional<Sharding> sharding_;
  std::int64_t files_written_ = 0;
  std::atomic<double> write_seconds_ = 0;
  std::set<std::string> masks_;
  Checkpoint snapshot_;
  std::future<void> writing_;  // Last, so that its destructor waits while the rest still exists.
};

/// A new name beside a checkpoint, in a folder that exists. If a kill leaves a file of it, a resume removes that.
fs::path fragment_for(const fs::path& file);

Error non_finite_weights(const Clock& clock, std::string_view tensor);

}  // namespace trainctl
