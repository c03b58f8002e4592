#pragma once

#include <optional>

#include "base/stopwatch.h"
#include "checkpoint/saver.h"
#include "checkpoint/state_capture.h"
#include "loggers/metrics_log.h"
#include "train/assembly/assemble.h"
#include "train/best_score.h"
#include "train/position.h"
#include "train/run/frozen_base.h"

namespace trainctl {

/// Decides when a run is saved, and takes the snapshots.
class Checkpointer {
 public:
  struct Start {
    std::int64_t started_at = 0;
    const CheckpointFile* resumed = nullptr;  ///< The run's own checkpoint that it continues from.
    bool is_saved = false;                    ///< Whether that holds the state as it is now.
    std::optional<BestScore> best;            ///< Nothing if the run keeps no best checkpoint.
    bool replaces_best = false;               ///< Whether the best file is that of a replaced run.
    FrozenBase base;
    bool copies_state = true;  ///< Otherwise training waits for each write.
  };
  /// Each throws if the run has lost its folders.
  struct Guards {
    std::function<void()> before_saving = [] {};
    std::function<void()> before_naming = [] {};  ///< Called on the writing thread.
  };

  /// Only rank 0 has a `log`.
  Checkpointer(const Recipe& recipe, const CheckpointDirectory& directory, Assembly& run, const Position& position,
               MetricsLog* log, const Start& start, Guards guards);

  /// Saves if `save_interval` or `save_max_gap` has passed, or if the metric is the best so far.
  void offer(Event event, const std::function<void()>& before_saving);
  /// For a resumed run, whose last evaluation may be the best by a metric that is new.
  void offer_as_best();
  /// Saves the state as it is now, unless that is on disk already, and waits.
  void save_and_wait();

  std::optional<fs::path> newest() const { return saver_.newest(); }
  const std::optional<BestScore>& best() const { return best_; }

 private:
  bool is_interval_over(Event event);
  Saver::Job due_on_wall_clock(Event event);
  bool is_new_best();
  void store_state(Checkpoint& snapshot);
  void save(Saver::Job job);

  const CheckpointDirectory& directory_;
  Assembly& run_;
  const Position& position_;
  MetricsLog* log_;
  FrozenBase base_;
  StateCapture capture_;
  Saver saver_;

  std::function<void()> before_saving_;

  std::optional<Time> interval_;  ///< Empty when the interval is on the wall clock.
  std::int64_t intervals_done_ = 0;
  Stopwatch since_interval_;
  std::optional<WallTime> max_gap_;
  Stopwatch since_saved_;
  double snapshot_seconds_ = 0;
  std::optional<std::tuple<Clock, Phase, std::int64_t>> saved_at_;

  std::optional<BestScore> best_;
  bool replaces_best_;
};

/// The artifact of a checkpoint with its shards, and the files that a resume on an empty disk needs besides.
Artifact with_companions(Artifact artifact, const std::string& run_name, const fs::path& run_folder);

}  // namespace trainctl
