#include "loggers/record_text.h"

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

OrderedJson record_as_json(const Clock& clock, const Metrics& record) {
  // Adding by key would search all the others, of which a monitor may log thousands.
  OrderedJson::object_t members = {{"epoch", clock.epoch}, {"batch", clock.batch}};
  members.reserve(members.size() + record.size());
  for (const auto& [name, value] : record) members.emplace_back(name, json_value(value));
  return members;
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
  const std::string names = json_line(start.algorithms);
  return cat(line_start(LogLevel::fit, start.clock), "\"trainer/algorithms\": ", names, ", }");
}

}  // namespace trainctl
