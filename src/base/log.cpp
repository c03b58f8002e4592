#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/callback_sink.h>

#include <array>
#include <atomic>
#include <memory>

#include "base/log_alias.h"
#include "base/quiet.h"
#include "base/terminal.h"

namespace trainctl::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array levels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err,
                                 spdlog::level::critical};
  return levels.at(static_cast<std::size_t>(level));
}

std::atomic<const Alias*> current_alias = nullptr;

void show(const spdlog::details::log_msg& message) {
  const std::string_view text(message.payload.data(), message.payload.size());
  const Alias* alias = current_alias;
  const std::string shown = alias != nullptr ? alias->apply(text) : std::string(text);
  print_line(Stream::err, cat(message.level == spdlog::level::warn ? "warning: " : "", shown));
}

spdlog::logger& logger() {
  static spdlog::logger instance("trainctl", std::make_shared<spdlog::sinks::callback_sink_mt>(show));
  return instance;
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

Quiet::Quiet() : level_before_(logger().level()) { set_level(Level::critical); }
Quiet::~Quiet() { logger().set_level(static_cast<spdlog::level::level_enum>(level_before_)); }

Alias::Alias(std::string file, std::string name) : file_(std::move(file)), name_(std::move(name)) {
  current_alias = this;
}
Alias::~Alias() { current_alias = nullptr; }
std::string Alias::apply(std::string_view message) const { return replace_all(message, file_, name_); }

void write(Level level, std::string_view message) {
  logger().log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace trainctl::log
