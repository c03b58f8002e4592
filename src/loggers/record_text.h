#pragma once

#include <string>

#include "base/json_text.h"
#include "core/logger.h"

namespace trainctl {

/// As a line of metrics.jsonl has it.
OrderedJson record_as_json(const Clock& clock, const Metrics& record);

/// In Composer's form: `[EPOCH][batch=40]: { "metrics/eval/Accuracy": 0.9125, }`.
std::string record_as_line(LogLevel level, const Clock& clock, const Metrics& record);

/// The line in that form that names a run's algorithms.
std::string algorithms_line(const LogStart& start);

}  // namespace trainctl
