#pragma once

#include <cstdint>

#include "checkpoint/checkpoint.h"

namespace trainctl {

/// What the loop does next. Checkpoints store these numbers.
enum class Phase : std::uint8_t {
  step = 0,
  after_step = 1,
  epoch_end = 2,
  after_epoch = 3,
  closing = 4,
  finished = 5,
  stopped_early = 6
};

/// With the clock, this says exactly where a run is, so that it can stop between any two pieces of work.
struct Position {
  Phase phase = Phase::step;
  std::int64_t evaluated_batch = -1;  ///< The batch count at the last evaluation.
  bool is_stopping_early = false;
  Numbers training_sums;  ///< For the training metrics of the current epoch.

  static Position of(const Checkpoint& checkpoint);
  void store_in(Checkpoint& checkpoint) const;

  bool has_ended() const { return phase == Phase::finished || phase == Phase::stopped_early; }
  /// Lets a run that had ended, or was about to, go on under a new recipe.
  void reopen();
};

}  // namespace trainctl
