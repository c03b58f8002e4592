#include "remote/transfer.h"

#include <algorithm>
#include <thread>

#include "base/activity.h"
#include "base/log.h"
#include "base/signals.h"

namespace trainctl {

void pause_unless_stopped(std::int64_t seconds) {
  for (const Stopwatch waited; waited.seconds() < static_cast<double>(seconds);) {
    throw_if_stop_requested();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void with_retries(std::int64_t retries, const std::function<void()>& action, OnSignal on_signal) {
  constexpr int longest_pause = 60;
  for (int pause = 1;; pause = std::min(2 * pause, longest_pause)) {
    try {
      action();
      return;
    } catch (const TransientFailure& failure) {
      if (retries-- <= 0) throw;
      log::warning(failure.what(), "; trying again in ", pause, " s");
    }
    note_activity();
    on_signal == OnSignal::stop ? pause_unless_stopped(pause)
                                : std::this_thread::sleep_for(std::chrono::seconds(pause));
  }
}

DownloadBar::DownloadBar(std::string name, const DownloadOptions& options) : name_(std::move(name)) {
  if (options.progress_bar) line_.emplace(Stream::err);
}

void DownloadBar::update(std::int64_t done, std::int64_t total) {
  if (!stop_signal().empty()) {
    throw Error(ExitCode::interrupted, name_, ": the download was stopped by ", stop_signal(),
                "; run the command again");
  }
  if (!line_ || !line_->is_due()) return;
  const double megabytes = static_cast<double>(done) / 1e6;
  const double fraction = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 0;
  const std::string left =
      fraction > 0 ? cat("  ", clock_text(elapsed_.seconds() * (1 - fraction) / fraction), " left") : "";
  line_->show(name_, fraction,
              cat(fixed(megabytes, 1), " MB  ", fixed(megabytes / elapsed_.seconds(), 1), " MB/s", left));
}

}  // namespace trainctl
