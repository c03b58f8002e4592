#pragma once

#include <functional>

#include "distributed/launch/session.h"

namespace trainctl::dist {

/// Forks `count` processes that each run `rank` with their position, and waits for them. No thread may have been
/// started before. Stop signals are passed on. If one fails, the rest are ended; if this process dies, they get
/// SIGTERM. `first_rank` is for messages. `report` is called if the first process cannot tell the user of a failure
/// itself.
ExitCode supervise(int count, int first_rank, const std::function<ExitCode(int position)>& rank,
                   const std::function<void(const Error&)>& report);

}  // namespace trainctl::dist
