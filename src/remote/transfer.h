#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/terminal.h"

namespace trainctl {

/// A failure that a retry may get past: a dropped connection, a busy server.
class TransientFailure : public Error {
 public:
  template <class... Parts>
  explicit TransientFailure(const Parts&... parts) : Error(ExitCode::environment, parts...) {}
};

/// Throws as soon as a signal asks the process to stop.
void pause_unless_stopped(std::int64_t seconds);

/// A download can be started again, but the upload of a last checkpoint must outlast the signal.
enum class OnSignal : std::uint8_t { stop, go_on };

/// Runs `action`, and again after a TransientFailure, `retries` times at most, after 1, 2, 4... seconds.
void with_retries(std::int64_t retries, const std::function<void()>& action, OnSignal on_signal = OnSignal::stop);

struct DownloadOptions {
  std::int64_t chunk_size = 1 << 20;
  bool progress_bar = true;
  std::int64_t retries = 2;
};

/// The progress bar of one download.
class DownloadBar {
 public:
  DownloadBar(std::string name, const DownloadOptions& options);
  /// `total` is 0 when it is not known. Throws if a signal has asked the process to stop.
  void update(std::int64_t done, std::int64_t total);

 private:
  std::string name_;
  std::optional<ProgressLine> line_;
  Stopwatch elapsed_;
};

}  // namespace trainctl
