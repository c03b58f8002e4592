#pragma once

#include <cstdint>
#include <string_view>

namespace trainctl {

/// The unsigned number in `width` bytes (at most 4) from `at`, or 0 if they are not all there.
inline std::uint32_t number_at(std::string_view bytes, std::size_t at, std::size_t width, bool is_big_endian = true) {
  std::uint32_t value = 0;
  if (at + width > bytes.size()) return value;
  for (std::size_t i = 0; i < width; ++i) {
    value = value << 8U | static_cast<std::uint8_t>(bytes[at + (is_big_endian ? i : width - 1 - i)]);
  }
  return value;
}

}  // namespace trainctl
