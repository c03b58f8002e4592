#pragma once

#include <cstdint>

#include "core/metrics.h"

namespace trainctl {

/// What LibTorch's allocator says of this rank's GPU, under Composer's names. Empty if it keeps no statistics.
Metrics gpu_memory();

}  // namespace trainctl
