#include "loggers/expendable.h"

#include "base/error.h"
#include "base/log.h"

namespace trainctl {
namespace {

class Expendable final : public Logger {
 public:
  Expendable(std::string key, std::shared_ptr<Logger> logger) : key_(std::move(key)), logger_(std::move(logger)) {}

  void begin(const LogStart& start) override { logger_->begin(start); }
  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    attempt([&] { logger_->log(level, clock, metrics); });
  }
  void flush() override {
    attempt([&] { logger_->flush(); });
  }
  void end(const RunOutcome& outcome) override {
    attempt([&] { logger_->end(outcome); });
  }
  std::string records() const override { return logger_ ? logger_->records() : ""; }

 private:
  void attempt(const auto& action) {
    try {
      if (logger_) action();
    } catch (const Error& error) {
      logger_.reset();
      log::warning(key_, " is turned off, and training goes on: ", error.what());
    }
  }

  std::string key_;
  std::shared_ptr<Logger> logger_;
};

}  // namespace

std::shared_ptr<Logger> expendable(std::string key, std::shared_ptr<Logger> logger) {
  return std::make_shared<Expendable>(std::move(key), std::move(logger));
}

}  // namespace trainctl
