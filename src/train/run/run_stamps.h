#pragma once

#include <string>

#include "checkpoint/checkpoint.h"

namespace trainctl {

class Recipe;

/// Hashes of what a run has read, by which a sweep tells whether its result still holds.
struct RunStamps {
  std::string data;  ///< As RunData's `stamp` and `subject`.
  std::string subject;
  std::string start;  ///< Of the weights in `load_path`. Empty without one.
};

std::string weights_stamp(const Checkpoint& checkpoint);

/// Those that a new run of this recipe would have. It reads the data, and shows no messages. Empty if that fails.
RunStamps stamps_of(const Recipe& recipe);

}  // namespace trainctl
