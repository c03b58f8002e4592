#pragma once

#include <array>
#include <memory>
#include <optional>

#include "base/log.h"
#include "base/terminal.h"
#include "config/fields.h"
#include "core/logger.h"
#include "loggers/logger_hparams.h"

namespace trainctl {

template <>
inline constexpr std::array<std::string_view, 2> enum_names<Stream> = {"stdout", "stderr"};
template <>
inline constexpr std::array<std::string_view, 5> enum_names<log::Level> = {"DEBUG", "INFO", "WARNING", "ERROR",
                                                                           "CRITICAL"};

/// What is shown while a run goes on.
struct ConsoleOutput {
  bool progress_bar = true;
  std::optional<bool> log_to_console;
  LogLevel level = LogLevel::epoch;
  Stream stream = Stream::err;

  void describe_output(Fields& f, std::string_view stream_key) {
    f("progress_bar", progress_bar, "Show a bar on a terminal, and a line for each epoch and evaluation.");
    f("log_to_console", log_to_console, "Print records as they are logged. Default: the opposite of progress_bar.");
    f("console_log_level", level, "The most frequent records that log_to_console prints.");
    f(stream_key, stream, "Where the bar and the records go.");
  }
};

/// The top-level keys for it.
struct ConsoleSettings : ConsoleOutput {
  log::Level message_level = log::Level::info;

  void describe(Fields& f) {
    describe_output(f, "console_stream");
    f("python_log_level", message_level, "The least severe of trainctl's own messages that are shown.");
  }
};

/// Composer's older way to write the same.
struct ProgressBarLogger final : LoggerHparams {
  static constexpr std::string_view key = "progress_bar";
  static constexpr std::string_view summary = "Takes the place of the top-level keys for the console.";

  ConsoleOutput console;

  void describe(Fields& f) override { console.describe_output(f, "stream"); }
  std::shared_ptr<Logger> build(const RunInfo& /*run*/) const override { return std::make_shared<Logger>(); }
};

std::shared_ptr<Logger> make_console_logger(LogLevel level, Stream stream);

}  // namespace trainctl
