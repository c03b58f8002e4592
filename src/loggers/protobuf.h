#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/text.h"

/// Writes Protocol Buffers' wire format. A message is its fields, one after another.
namespace trainctl::protobuf {

static_assert(std::endian::native == std::endian::little);

template <class T>
std::string little_endian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>((value & 0x7fU) | 0x80U);
  return bytes + static_cast<char>(value);
}

inline std::string field(unsigned number, std::int64_t value) {
  return varint(number << 3U) + varint(static_cast<std::uint64_t>(value));
}
inline std::string field(unsigned number, double value) { return varint((number << 3U) | 1U) + little_endian(value); }
inline std::string field(unsigned number, std::string_view bytes) {
  return cat(varint((number << 3U) | 2U), varint(bytes.size()), bytes);
}
inline std::string field(unsigned number, float value) { return varint((number << 3U) | 5U) + little_endian(value); }

}  // namespace trainctl::protobuf
