#include "loggers/console.h"

#include "loggers/record_text.h"

namespace trainctl {
namespace {

class ConsoleLogger final : public Logger {
 public:
  ConsoleLogger(LogLevel level, Stream stream) : level_(level), stream_(stream) {}

  void begin(const LogStart& start) override {
    if (!start.algorithms.empty()) print_line(stream_, algorithms_line(start));
  }

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    if (level <= level_) print_line(stream_, record_as_line(level, clock, metrics));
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
