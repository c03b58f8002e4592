#include "base/signals.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <ctime>

#include "base/error.h"

namespace trainctl {
namespace {

struct NamedSignal {
  int number;
  std::string_view name;
};
constexpr std::array<NamedSignal, 5> stop_signals = {
    {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}, {SIGHUP, "SIGHUP"}, {SIGUSR1, "SIGUSR1"}, {SIGUSR2, "SIGUSR2"}}};

std::atomic<int> received{0};
std::atomic<double> first_interrupt_time{0};

void note_signal(int number) {
  int none = 0;
  received.compare_exchange_strong(none, number);
  if (number != SIGINT) return;
  // Wrappers such as timeout(1) deliver one Ctrl-C twice: directly, and through the process group.
  constexpr double echo_seconds = 0.05;
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  const double now = static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
  double first = 0;
  if (first_interrupt_time.compare_exchange_strong(first, now) || now - first < echo_seconds) return;
  (void)std::signal(SIGINT, SIG_DFL);
  (void)std::raise(SIGINT);
}

}  // namespace

void catch_stop_signals() {
  for (const NamedSignal& signal : stop_signals) {
    struct sigaction action{};
    ::sigaction(signal.number, nullptr, &action);
    if (signal.number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Started under nohup.
    action.sa_handler = note_signal;
    action.sa_flags = SA_RESTART;
    ::sigaction(signal.number, &action, nullptr);
  }
}

std::string_view stop_signal() {
  const auto* signal = std::ranges::find(stop_signals, received.load(), &NamedSignal::number);
  return signal == stop_signals.end() ? "" : signal->name;
}

int stop_signal_number() { return received; }

void release_stop_signals() {
  for (const NamedSignal& signal : stop_signals) {
    if (std::signal(signal.number, SIG_DFL) == SIG_IGN) (void)std::signal(signal.number, SIG_IGN);
  }
}

void throw_if_stop_requested() {
  if (!stop_signal().empty()) {
    throw Error(ExitCode::interrupted, "stopped by ", stop_signal(), "; run the command again");
  }
}

}  // namespace trainctl
