#pragma once

#include <array>
#include <memory>
#include <optional>

#include "base/log.h"
#include "base/terminal.h"
#include "config/fields.h"
#include "core/logger.h"

namespace trainctl {

template <>
inline constexpr std::array<std::string_view, 3> enum_names<LogLevel> = {"fit", "epoch", "batch"};
template <>
inline constexpr std::array<std::string_view, 2> enum_names<Stream> = {"stdout", "stderr"};
template <>
inline constexpr std::array<std::string_view, 5> enum_names<log::Level> = {"DEBUG", "INFO", "WARNING", "ERROR",
                                                                           "CRITICAL"};

/// Composer's recipes may give a level as its number, from 1.
template <>
struct Codec<LogLevel> : EnumCodec<LogLevel> {
  static LogLevel read(const Node& node) {
    const bool is_number = node.text.size() == 1 && node.text[0] >= '1' && node.text[0] <= '3';
    return is_number ? static_cast<LogLevel>(node.text[0] - '1') : EnumCodec::read(node);
  }
};

/// The top-level keys for what is shown while a run goes on.
struct ConsoleSettings {
  bool progress_bar = true;
  std::optional<bool> log_to_console;
  LogLevel level = LogLevel::epoch;
  Stream stream = Stream::err;
  log::Level message_level = log::Level::info;

  void describe(Fields& f) {
    f("progress_bar", progress_bar, "Show a bar on a terminal, and a line for each epoch and evaluation.");
    f("log_to_console", log_to_console, "Print records as they are logged. Default: the opposite of progress_bar.");
    f("console_log_level", level, "The most frequent records that log_to_console prints.");
    f("console_stream", stream, "Where the bar and the records go.");
    f("python_log_level", message_level, "The least severe of trainctl's own messages that are shown.");
  }
};

/// Prints records in Composer's form: `[EPOCH][batch=40]: { "metrics/eval/Accuracy": 0.9125, }`.
std::shared_ptr<Logger> make_console_logger(LogLevel level, Stream stream);

}  // namespace trainctl
