#include "loggers/console.h"

#include <cmath>

namespace trainctl {
namespace {

class ConsoleLogger final : public Logger {
 public:
  ConsoleLogger(LogLevel level, Stream stream) : level_(level), stream_(stream) {}

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    if (level > level_) return;
    constexpr std::array<std::string_view, 3> tags = {"FIT", "EPOCH", "BATCH"};
    std::string line = cat('[', tags.at(static_cast<std::size_t>(level)), "][batch=", clock.batch, "]: { ");
    if (metrics.empty()) line += cat("\"epoch\": ", clock.epoch, ", ");
    for (const auto& [name, value] : metrics) {
      line += cat(in_quotes(name), ": ", fixed(value, value == std::floor(value) ? 0 : 4), ", ");
    }
    print_line(stream_, line + '}');
  }

 private:
  LogLevel level_;
  Stream stream_;
};

}  // namespace

std::shared_ptr<Logger> make_console_logger(LogLevel level, Stream stream) {
  return std::make_shared<ConsoleLogger>(level, stream);
}

}  // namespace trainctl
