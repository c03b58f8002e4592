#pragma once

#include <cstdint>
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
  explicit MetricsReader(const fs::path& path);
  MetricsReader(MetricsReader&&) = delete;
  ~MetricsReader();

  /// False when no whole record is left for now.
  bool next(LoggedRecord& record);
  /// How many lines were passed over because they are not records.
  std::int64_t bad_lines() const { return bad_lines_; }

 private:
  struct Parser;

  bool parse(std::string_view line, LoggedRecord& record);

  File file_;
  std::unique_ptr<Parser> parser_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::int64_t bad_lines_ = 0;
};

}  // namespace trainctl
