#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "train/assembly/assemble_hooks.h"
#include "train/best_score.h"
#include "train/run/resumed_run.h"
#include "train/run/run_stamps.h"

namespace trainctl {

/// What a `fit` starts from: the run's own checkpoint, or else `load_path`, or else nothing.
class StartingPoint {
 public:
  /// Rank 0 finds the checkpoint, and sends it to the others. It gives the recipe its seed too. A collective.
  StartingPoint(const Recipe& recipe, const std::optional<CheckpointDirectory>& directory, const Loggers& loggers);
  StartingPoint(StartingPoint&&) = delete;

  /// Null unless the run continues from its own checkpoint.
  const ResumedRun* resumed() const { return resumed_ ? &*resumed_ : nullptr; }
  /// It is valid until `restore_into`.
  Inheritance inheritance() const;

  /// Compares the run's data with the checkpoint's. What follows holds only after this.
  void check_data(const RunData& data);
  /// Whether the run has ended before, and the recipe asks for no more.
  bool is_over() const { return resumed_ && resumed_->is_over(); }
  /// Rank 0's hashes of the data, and of the weights in `load_path`.
  const RunStamps& stamps() const { return stamps_; }

  struct Restored {
    Position position;
    std::int64_t log_length = 0;                  ///< The bytes of metrics.jsonl that are kept.
    std::optional<RunContinuation> continuation;  ///< Nothing if the folder's history starts afresh.
  };
  /// Gives `run` the checkpoint's state, and all ranks the same weights. A collective.
  Restored restore_into(Assembly& run, const RunData& data);

 private:
  Restored restore_loaded(CheckpointFile& loaded, Assembly& run, const RunData& data) const;

  const Recipe& recipe_;
  std::optional<ResumedRun> resumed_;
  std::optional<CheckpointFile> loaded_;
  RunStamps stamps_;
};

/// The length in bytes that metrics.jsonl had when the checkpoint was saved.
std::int64_t log_length_at(const Checkpoint& checkpoint);

}  // namespace trainctl
