#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

struct Launch {
  std::vector<std::string> arguments;  ///< For this same program.
  fs::path folder;                     ///< The run's. Its output is appended to console.log there.
};

struct Ending {
  std::size_t position;  ///< Among the launches.
  ExitCode code;
  std::string last_line;
};

/// Runs the launches, `at_once` at a time, sharing the cores between them.
/// A stop signal is passed on, and no more are started. If this process dies, they save and stop.
void launch_all(const std::vector<Launch>& launches, std::int64_t at_once,
                const std::function<void(const Ending&)>& ended);

}  // namespace trainctl
