#pragma once

#include <cmath>

#include "checkpoint/checkpoint_directory.h"

namespace trainctl {

/// A run's best evaluation so far.
struct BestScore {
  Goal goal;
  Numbers metrics;          ///< Empty while there is none.
  std::int64_t sample = 0;  ///< The clock's count at that evaluation.
  bool has_file = false;

  double value() const { return metrics.contains(goal.metric) ? metrics.at(goal.metric) : std::nan(""); }
  /// Takes these if they are better, or as good and later. Returns whether it did.
  bool offer(const Numbers& evaluated, const Clock& clock);
  void store_in(Checkpoint& checkpoint) const;
};

/// What a run goes on from, in its own folder.
struct RunContinuation {
  const Checkpoint* resumed = nullptr;  ///< Null if `load_path` goes back to one of the folder's checkpoints.
  std::string evaluation;               ///< As in DataRecord.
  bool voids_scores = false;
};

/// A best file whose score is of other data gets another name, and no longer counts.
BestScore recover_best(const CheckpointDirectory& directory, const Goal& goal, const RunContinuation& from);

/// Gives every rank rank 0's value, since each rank of a sharded run decides for itself when to save.
void share_best(BestScore& best);

/// For a run that starts afresh: whether the best file is that of the run that it replaces. Throws if it would be
/// written over, and belongs to a run of another name.
bool replaces_best(const CheckpointDirectory& directory, bool keeps_best);

/// Whether the run had a best checkpoint when it saved this one.
bool knows_a_best(const Checkpoint& checkpoint);

}  // namespace trainctl
