#include "loggers/metrics_log.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <utility>

#include "base/log.h"
#include "io/files/digest.h"
#include "loggers/record_text.h"

namespace trainctl {

MetricsLog::MetricsLog(const fs::path& path, std::int64_t length)
    : path_(path), file_(File::to_append(path)), length_(length) {
  if (file_.size() < length) {
    log::warning(path, ": is shorter than when the checkpoint was saved, so some earlier steps are missing from it");
    length_ = static_cast<std::int64_t>(file_.take(static_cast<std::size_t>(length)).rfind('\n') + 1);
  }
  file_.truncate(length_);
}

double MetricsLog::mark_of(const fs::path& path, std::int64_t length) {
  constexpr int exact_digits = 12;  // Hexadecimal ones that a double holds.
  std::string tail(static_cast<std::size_t>(std::clamp<std::int64_t>(length, 0, 1024)), '\0');
  if (!std::ifstream(path, std::ios::binary).seekg(length - std::ssize(tail)).read(tail.data(), std::ssize(tail))) {
    return std::nan("");
  }
  return static_cast<double>(std::stoll(xxh3(tail).substr(0, exact_digits), nullptr, 16));
}

void MetricsLog::log(LogLevel level, const Clock& clock, const Metrics& metrics) {
  if (metrics.empty()) return;
  buffer_ += json_line(record_as_json(clock, metrics));
  buffer_ += '\n';
  constexpr double longest_delay = 0.2;
  if (level != LogLevel::batch || since_flush_.seconds() > longest_delay) flush();
}

void MetricsLog::flush() {
  const std::string lines = std::exchange(buffer_, {});
  file_.write(lines);
  since_flush_.restart();
  length_ += std::ssize(lines);
}

}  // namespace trainctl
