#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/callback_sink.h>

#include <array>
#include <memory>

#include "base/quiet.h"
#include "base/terminal.h"

namespace trainctl::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array levels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err,
                                 spdlog::level::critical};
  return levels.at(static_cast<std::size_t>(level));
}

void show(const spdlog::details::log_msg& message) {
  const std::string_view text(message.payload.data(), message.payload.size());
  print_line(Stream::err, cat(message.level == spdlog::level::warn ? "warning: " : "", text));
}

spdlog::logger& logger() {
  static spdlog::logger instance("trainctl", std::make_shared<spdlog::sinks::callback_sink_mt>(show));
  return instance;
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

Quiet::Quiet() : level_before_(logger().level()) { set_level(Level::critical); }
Quiet::~Quiet() { logger().set_level(static_cast<spdlog::level::level_enum>(level_before_)); }

void write(Level level, std::string_view message) {
  logger().log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace trainctl::log
