#include "loggers/record_text.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace trainctl {
namespace {

std::string line_start(LogLevel level, const Clock& clock) {
  constexpr std::array<std::string_view, 3> tags = {"FIT", "EPOCH", "BATCH"};
  return cat('[', tags.at(static_cast<std::size_t>(level)), "][batch=", clock.batch, "]: { ");
}

}  // namespace

std::string record_as_json(const Clock& clock, const Metrics& record) {
  std::string json = cat("{\"epoch\": ", clock.epoch, ", \"batch\": ", clock.batch);
  for (const auto& [name, value] : record) json += cat(", ", in_quotes(name), ": ", json_number(value));
  return json + '}';
}

std::string record_as_line(LogLevel level, const Clock& clock, const Metrics& record) {
  std::string line = line_start(level, clock);
  if (record.empty()) line += cat("\"epoch\": ", clock.epoch, ", ");
  for (const auto& [name, value] : record) {
    line += cat(in_quotes(name), ": ", fixed(value, value == std::floor(value) ? 0 : 4), ", ");
  }
  if (is_of_a_step(record)) {
    line +=
        cat("\"trainer/global_step\": ", clock.batch - 1, ", \"trainer/batch_idx\": ", clock.batch_in_epoch - 1, ", ");
  }
  return line + '}';
}

std::string algorithms_line(const LogStart& start) {
  std::vector<std::string> names(start.algorithms.size());
  std::ranges::transform(start.algorithms, names.begin(), in_quotes);
  return cat(line_start(LogLevel::fit, start.clock), "\"trainer/algorithms\": [", join(names, ", "), "], }");
}

}  // namespace trainctl
