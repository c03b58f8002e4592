#pragma once

#include "train/memory/memory_plan.h"

namespace trainctl {

/// Has a run keep what its frozen layers make of each image, where that is sure to stay right. The weights are filled.
void reuse_frozen_layers(Assembly& run, const Recipe& recipe, const MemoryPlan& memory);

}  // namespace trainctl
