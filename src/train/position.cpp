#include "train/position.h"

#include <algorithm>

namespace trainctl {

Position Position::of(const Checkpoint& checkpoint) {
  return {.phase = static_cast<Phase>(
              std::clamp(checkpoint.number("loop", "phase"), 0.0, static_cast<double>(Phase::stopped_early))),
          .evaluated_batch = static_cast<std::int64_t>(checkpoint.number("loop", "evaluated_batch", -1)),
          .is_stopping_early = checkpoint.number("loop", "stopping_early") != 0,
          .training_sums = checkpoint.numbers("training_metrics")};
}

void Position::store_in(Checkpoint& checkpoint) const {
  checkpoint.state["loop"] = {{"phase", static_cast<double>(phase)},
                              {"evaluated_batch", evaluated_batch},
                              {"stopping_early", is_stopping_early ? 1 : 0}};
  checkpoint.state["training_metrics"] = training_sums;
}

void Position::reopen() {
  if (phase >= Phase::closing) phase = Phase::step;
  is_stopping_early = false;
}

}  // namespace trainctl
