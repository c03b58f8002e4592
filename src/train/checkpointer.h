#pragma once

#include <cmath>
#include <optional>

#include "base/stopwatch.h"
#include "checkpoint/saver.h"
#include "loggers/metrics_log.h"
#include "train/assemble.h"
#include "train/position.h"

namespace trainctl {

/// Decides when a run is saved, and takes the snapshots.
class Checkpointer {
 public:
  struct Start {
    std::int64_t started_at = 0;
    const Shelved* resumed = nullptr;  ///< The run's own checkpoint that it continues from.
    bool keeps_best = false;           ///< Whether it goes on from a run of this folder.
  };

  /// Only rank 0 has a `log`.
  Checkpointer(const Recipe& recipe, const Shelf& shelf, Assembly& run, const Position& position, MetricsLog* log,
               const Start& start);

  /// Saves if `save_interval` has passed, or if the metric is the best so far.
  void offer(Event event, const std::function<void()>& before_saving);
  /// Saves the state as it is now, unless that is on disk already, and waits.
  void save_and_wait();

  std::optional<fs::path> newest() const { return saver_.newest(); }
  /// False while the folder's best file, if there is one, is that of a replaced run.
  bool has_best() const { return !std::isnan(best_value_); }

 private:
  bool is_interval_over(Event event);
  bool is_new_best();
  void store_state(Checkpoint& snapshot) const;
  void save(Saver::Job job);

  const Shelf& shelf_;
  Assembly& run_;
  const Position& position_;
  MetricsLog* log_;
  Saver saver_;

  std::optional<Time> interval_;  ///< Empty when the interval is on the wall clock.
  std::int64_t intervals_done_ = 0;
  Stopwatch since_saved_;
  std::optional<std::tuple<Clock, Phase, std::int64_t>> saved_at_;

  std::string best_metric_;
  Direction best_direction_ = Direction::max;
  double best_value_ = std::nan("");
};

/// The artifact of a checkpoint with its shards, and the files that a resume on an empty disk needs besides.
Artifact with_companions(Artifact artifact, const std::string& run_name, const fs::path& run_folder);

}  // namespace trainctl
