#pragma once

#include "distributed/launch/placement.h"

namespace trainctl::dist {

struct NcclModule;

/// Sets the variables that NCCL and its backend read. No other thread may be running.
void configure_nccl(const Placement& place, bool is_deterministic);

/// Null if NCCL cannot be used. The first call then warns of that, with the reason.
const NcclModule* nccl_module();

}  // namespace trainctl::dist
