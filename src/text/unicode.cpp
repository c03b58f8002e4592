#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

namespace trainctl {
namespace {

constexpr char32_t replacement = 0xfffd;

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_between(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = category_of(code);
  return category >= first && category <= last;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  if (length <= 0) return {replacement, text.substr(0, 1)};
  return {static_cast<char32_t>(code), text.substr(0, static_cast<std::size_t>(length))};
}

std::string_view first_grapheme(std::string_view text) {
  Character last = first_character(text);
  std::size_t size = last.bytes.size();
  utf8proc_int32_t state = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    const auto before = static_cast<utf8proc_int32_t>(last.code);
    if (utf8proc_grapheme_break_stateful(before, static_cast<utf8proc_int32_t>(next.code), &state)) break;
    size += next.bytes.size();
    last = next;
  }
  return text.substr(0, size);
}

std::string utf8_of(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data())};
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || is_between(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_punctuation(char32_t code) {
  return code < 0x80 ? std::ispunct(static_cast<int>(code)) != 0
                     : is_between(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool is_numeric(char32_t code) {
  return code < 0x80 ? code >= '0' && code <= '9' : is_between(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_invisible(char32_t code) { return is_between(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO); }

std::string_view without_space_at_start(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).bytes.size());
  }
  return text;
}

std::string_view without_space_at_end(std::string_view text) {
  std::string_view kept = text.substr(0, 0);
  for_each_character(text, [&](const Character& character) {
    if (!is_white_space(character.code)) kept = {text.begin(), character.bytes.end()};
  });
  return kept;
}

std::string in_normal_form(std::string_view text, NormalForm form) {
  if (is_ascii(text)) return std::string(text);
  const bool composes = form == NormalForm::nfc || form == NormalForm::nfkc;
  const bool simplifies = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (simplifies ? UTF8PROC_COMPAT : 0));
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(bytes_of(text), std::ssize(text), &result, options);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  return length < 0 ? std::string(text) : std::string(result, result + length);
}

std::string in_lower_case(std::string_view text) {
  constexpr char32_t dotted_capital_i = 0x130;  // The one character that becomes two.
  std::string result;
  for_each_character(text, [&](const Character& character) {
    const auto code = static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code)));
    if (code == character.code) {
      result += character.bytes;
    } else {
      result += character.code == dotted_capital_i ? "i\u0307" : utf8_of(code);
    }
  });
  return result;
}

std::string without_marks(std::string_view text, bool only_nonspacing) {
  std::string result;
  for_each_character(text, [&](const Character& character) {
    if (character.code < 0x80 || !is_between(character.code, UTF8PROC_CATEGORY_MN,
                                             only_nonspacing ? UTF8PROC_CATEGORY_MN : UTF8PROC_CATEGORY_ME)) {
      result += character.bytes;
    }
  });
  return result;
}

std::string take_characters(std::string& bytes, bool is_last) {
  const auto continues = [](unsigned char byte) { return (byte & 0xc0U) == 0x80; };
  std::string characters;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    const bool is_broken = character.code == replacement && character.bytes.size() == 1;
    if (is_broken && !is_last && rest.size() < 4 && std::ranges::all_of(rest.substr(1), continues)) break;
    characters += utf8_of(character.code);
    rest.remove_prefix(character.bytes.size());
  }
  bytes.erase(0, bytes.size() - rest.size());
  return characters;
}

}  // namespace trainctl
