#include "base/encoding.h"

#include <bit>
#include <cstdint>

#include "base/text.h"

namespace trainctl {
namespace {

using namespace std::string_view_literals;

void append_code_point(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  int trailing = 1;
  if (code >= 0x800) trailing = code >= 0x10000 ? 3 : 2;
  out += static_cast<char>((0xff80U >> trailing) | (code >> (6 * trailing)));
  while (trailing-- > 0) out += static_cast<char>(0x80U | ((code >> (6 * trailing)) & 0x3fU));
}

std::string from_wide(std::string_view bytes, std::size_t width, std::endian order) {
  std::string out;
  char32_t high_surrogate = 0;
  for (; bytes.size() >= width; bytes.remove_prefix(width)) {
    char32_t unit = 0;
    for (std::size_t i = 0; i < width; ++i) {
      unit = unit << 8U | static_cast<std::uint8_t>(bytes[order == std::endian::big ? i : width - 1 - i]);
    }
    if (unit >= 0xd800 && unit < 0xdc00) {
      high_surrogate = unit - 0xd800;
    } else if (unit >= 0xdc00 && unit < 0xe000) {
      append_code_point(out, 0x10000 + (high_surrogate << 10U) + (unit - 0xdc00));
    } else {
      append_code_point(out, unit <= 0x10ffff ? unit : U'\ufffd');
    }
  }
  return out;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return from_wide(bytes, 4, std::endian::little);
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return from_wide(bytes, 4, std::endian::big);
  // Without a byte-order mark, UTF-16 shows itself by the zero half of its first letter.
  const bool has_pair = bytes.size() >= 2;
  if (bytes.starts_with("\xff\xfe") || (has_pair && bytes[1] == 0)) return from_wide(bytes, 2, std::endian::little);
  if (bytes.starts_with("\xfe\xff") || (has_pair && bytes[0] == 0)) return from_wide(bytes, 2, std::endian::big);
  return is_utf8(bytes) ? std::string(bytes) : from_windows_1252(bytes);
}

}  // namespace

std::string from_windows_1252(std::string_view bytes) {
  constexpr std::u32string_view from_0x80 = U"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
  std::string out;
  for (const char letter : bytes) {
    const auto code = static_cast<std::uint8_t>(letter);
    append_code_point(out, code >= 0x80 && code < 0xa0 ? from_0x80[code - 0x80] : code);
  }
  return out;
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto lead = static_cast<std::uint8_t>(bytes[0]);
    const auto ones = static_cast<std::size_t>(std::countl_one(lead));
    if (ones == 1 || ones > 4 || ones > bytes.size()) return false;
    const std::size_t length = ones == 0 ? 1 : ones;
    char32_t code = lead & (0x7fU >> ones);
    for (const char letter : bytes.substr(1, length - 1)) {
      code = code << 6U | (static_cast<std::uint8_t>(letter) & 0x3fU);
    }
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
    // Only the one shortest form of a code point is valid.
    std::string canonical;
    append_code_point(canonical, code);
    if (canonical != bytes.substr(0, length)) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string text = to_utf8(bytes);
  while (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

std::string json_text(std::string_view text) { return is_utf8(text) ? in_quotes(text) : in_quotes(decode_text(text)); }

}  // namespace trainctl
