#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

struct Launch {
  std::vector<std::string> arguments;  ///< For this same program.
  fs::path folder;                     ///< The run's. Its output is appended to console.log there.
  bool may_use_gpu = false;
};

/// How runs share the machine.
struct Sharing {
  std::int64_t at_once = 1;
  std::int64_t ranks_per_run = 1;
  std::optional<std::string> devices;  ///< The GPUs that they may have, like `0,1`. Default: all.
};

struct ChildExit {
  std::size_t position;  ///< Among the launches.
  ExitCode code;
  std::string last_line;
};

/// Runs the launches, `at_once` at a time, sharing the cores between them. One that may use GPUs waits for its own.
/// A stop signal is passed on, and no more are started. If this process dies, they save and stop.
void launch_all(const std::vector<Launch>& launches, const Sharing& sharing,
                const std::function<void(const ChildExit&)>& ended);

}  // namespace trainctl
