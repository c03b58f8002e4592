#pragma once

#include <optional>

#include "base/files.h"
#include "base/stopwatch.h"
#include "core/logger.h"

namespace trainctl {

/// A run's metrics.jsonl.
class MetricsLog final : public Logger {
 public:
  /// Keeps the whole lines among the first `length` bytes: those that the checkpoint being resumed had seen.
  MetricsLog(const fs::path& path, std::int64_t length);

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override;
  void flush() override;

  /// In bytes, as of the last flush.
  std::int64_t length() const { return length_; }
  /// A hash of the bytes just before `length`, which tells one log from another. NaN if the file is shorter.
  static double mark_of(const fs::path& path, std::int64_t length);
  /// Safe to call from another thread.
  void sync() const { file_.sync(); }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  File file_;
  std::int64_t length_;
  std::string buffer_;
  Stopwatch since_flush_;
};

}  // namespace trainctl
