#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/record_text.h"

namespace trainctl {
namespace {

class RecordBuffer final : public Logger {
 public:
  explicit RecordBuffer(LogLevel level) : level_(level) {}

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    if (level <= level_ && !metrics.empty()) records_.push_back(record_as_json(clock, metrics));
  }

  std::string records() const override { return json_line(records_); }

 private:
  LogLevel level_;
  OrderedJson records_ = OrderedJson::array();
};

struct InMemoryLogger final : LoggerHparams {
  static constexpr std::string_view key = "in_memory";
  static constexpr std::string_view summary =
      "Keeps this process's records, and adds them to the line on stdout as `records`.";

  LogLevel level = LogLevel::batch;

  void describe(Fields& f) override { f("log_level", level, "The most frequent records that are kept."); }
  std::shared_ptr<Logger> build(const RunInfo& /*run*/) const override { return std::make_shared<RecordBuffer>(level); }
};

}  // namespace

Kind in_memory_logger_kind() { return kind<InMemoryLogger>(); }

}  // namespace trainctl
