#pragma once

#include <string_view>

namespace trainctl {

/// From now on SIGTERM, SIGINT, SIGHUP, SIGUSR1 and SIGUSR2 are only noted, so that the run can save before it ends.
/// A second SIGINT ends the process at once.
void catch_stop_signals();

/// The name of the signal that asked the process to stop; empty if none has.
std::string_view stop_signal();

int stop_signal_number();

/// Throws if a signal has asked the process to stop. It is for work that can simply be started again.
void throw_if_stop_requested();

/// Undoes `catch_stop_signals`, for while there is nothing to save.
void release_stop_signals();

}  // namespace trainctl
