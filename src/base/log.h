#pragma once

#include <cstdint>
#include <string_view>

#include "base/text.h"

/// Messages to the user, on stderr.
namespace trainctl::log {

enum class Level : std::uint8_t { debug, info, warning, error, critical };

void set_level(Level level);
void write(Level level, std::string_view message);

void debug(const auto&... parts) { write(Level::debug, cat(parts...)); }
void info(const auto&... parts) { write(Level::info, cat(parts...)); }
void warning(const auto&... parts) { write(Level::warning, cat(parts...)); }
/// Shown at every level: it says why the program ends.
void failure(const auto&... parts) { write(Level::critical, cat(parts...)); }

}  // namespace trainctl::log
