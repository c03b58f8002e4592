#pragma once

#include <functional>
#include <optional>
#include <string>

#include "distributed/launch/session.h"

namespace trainctl::dist {

/// What every rank runs. It is given `cpu` or `cuda`.
using Main = std::function<ExitCode(const std::string& device)>;

struct LaunchOptions : SessionOptions {
  std::optional<std::string> devices;
  /// Without `devices` or a number of ranks: whether to start a rank for every GPU, or only one.
  bool takes_all_devices = true;
  LaunchFlags flags;
};

// The launch functions of `noether.core.distributed`. In each, the ranks rendezvous, run `main`, and leave. An Error
// from a process that is on its own is thrown. Among several ranks it goes to `options.report`, and its code is
// returned.

/// As one of the ranks that torchrun or srun started, if either did and `options` ask for no ranks of their own.
/// Otherwise `run_unmanaged`.
ExitCode run(const Main& main, const LaunchOptions& options = {});

/// As one of srun's tasks. `options.devices` must be empty.
ExitCode run_managed(const Main& main, const LaunchOptions& options = {});

/// Starts this node's ranks by forking, so no thread may be running. One rank in all runs in this process.
ExitCode run_unmanaged(const Main& main, const LaunchOptions& options = {});

/// Whether this process is the one that shows its node's failures.
bool shows_failures();

}  // namespace trainctl::dist
