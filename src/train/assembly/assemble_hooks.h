#pragma once

#include <memory>
#include <vector>

#include "core/logger.h"
#include "train/assembly/assemble.h"
#include "train/result.h"

namespace trainctl {

using Loggers = std::vector<std::shared_ptr<Logger>>;

/// The console, and the recipe's callbacks in the order of their priority.
void add_callbacks(Assembly& assembly, const Recipe& recipe);

/// Those of the recipe's that this rank has.
Loggers build_loggers(const Recipe& recipe, bool is_training);

/// If the recipe or `summarises` asks for one. The assembly must not move afterwards.
void add_profiler(Assembly& assembly, const Recipe& recipe, bool summarises);

/// Starts the loggers among `hooks`.
void begin_logging(Hooks& hooks, const Recipe& recipe, LogStart start);

/// Tells the hooks how the run has ended, and gives `result` what they have kept for it. A failure is only a warning,
/// since the run's work is safe by then.
void conclude(Hooks& hooks, const State& state, Result& result);

}  // namespace trainctl
