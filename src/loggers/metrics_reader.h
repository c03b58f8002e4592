#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/files.h"
#include "core/metrics.h"

namespace trainctl {

/// A line of metrics.jsonl. `null` is NaN.
struct LoggedRecord {
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
  Metrics values;
};

/// Reads metrics.jsonl, which may still be growing.
class MetricsReader {
 public:
  /// Hears of each line that is passed over, by its number from 1.
  using OnBadLine = std::function<void(std::int64_t line, std::string_view cause)>;

  explicit MetricsReader(const fs::path& path, OnBadLine on_bad_line = [](std::int64_t, std::string_view) {});
  MetricsReader(MetricsReader&&) = delete;
  ~MetricsReader();

  /// False when no whole record is left for now.
  bool next(LoggedRecord& record);
  /// For a file that will not grow: complains of what `next` has left waiting at its end.
  void finish() const;

 private:
  struct Parser;

  /// Returns why the line is no record, or nothing if it is one.
  std::string_view parse(std::string_view line, LoggedRecord& record);

  File file_;
  std::unique_ptr<Parser> parser_;
  OnBadLine on_bad_line_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::int64_t line_ = 1;
  bool is_too_long_ = false;  ///< Whether the start of this line was dropped.
};

}  // namespace trainctl
