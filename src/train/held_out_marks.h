#pragma once

#include "checkpoint/checkpoint.h"
#include "data/holdout.h"

/// The split follows the seed and the order of the samples. These tell when it is no longer a checkpoint's.
namespace trainctl {

inline constexpr const char* held_out_component = "held_out";

/// The held-out part's size, and a number for each of a few of its samples. Empty unless the seed has chosen that part.
Numbers held_out_marks(const Holdout& split);

/// Warns if data of the size that the checkpoint was made from has other `marks` now.
void warn_of_other_split(const Checkpoint& checkpoint, const Holdout& split, const Numbers& marks);

}  // namespace trainctl
