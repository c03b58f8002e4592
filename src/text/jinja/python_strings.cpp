#include "text/jinja/python_strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/unicode.h"

namespace trainctl::jinja {
namespace {

/// Decoding a character takes about as long as copying this many bytes.
constexpr std::size_t decoding_cost = 8;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && text.size() - start < 4 && continues_character(text[start])) --start;
  const Character character = first_character(text.substr(start));
  return character.bytes.size() == text.size() - start ? character : first_character(text.substr(text.size() - 1));
}

std::string_view after_characters(std::string_view text, std::size_t count) {
  for (; count > 0 && !text.empty(); --count) {
    Budget::spend_bytes(decoding_cost);
    text.remove_prefix(first_character(text).bytes.size());
  }
  return text;
}

bool breaks_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

[[noreturn]] void refuse_case_of(const Character& character) {
  throw BadValue("changing the case of ", character.bytes, " is not implemented");
}

std::string lowered(const Character& character) {
  constexpr char32_t capital_sigma = 0x3a3;  // It has another small form at the end of a word.
  if (character.code == capital_sigma) refuse_case_of(character);
  return in_lower_case(character.bytes);
}

std::string raised(const Character& character, bool is_title) {
  const auto code = static_cast<utf8proc_int32_t>(character.code);
  if (code < 0x80) return utf8_of(code >= 'a' && code <= 'z' ? character.code - 'a' + 'A' : character.code);
  if (character.bytes == "ß") return is_title ? "Ss" : "SS";
  // The letters that Unicode's SpecialCasing.txt lists are among those that fold to several.
  std::array<utf8proc_int32_t, 4> folded{};
  if (utf8proc_decompose_char(code, folded.data(), std::ssize(folded), UTF8PROC_CASEFOLD, nullptr) > 1) {
    refuse_case_of(character);
  }
  return utf8_of(static_cast<char32_t>(is_title ? utf8proc_totitle(code) : utf8proc_toupper(code)));
}

bool is_followed_by_capital(const Character& character, LetterCase letter_case) {
  const char32_t code = character.code;
  switch (letter_case) {
    case LetterCase::upper: return true;
    case LetterCase::title_filter: return is_python_space(code) || is_among(character.bytes, {"-", "(", "{", "[", "<"});
    case LetterCase::title_method:
      if (code >= 0x80) refuse_case_of(character);
      return (code < 'a' || code > 'z') && (code < 'A' || code > 'Z');
    default: return false;
  }
}

}  // namespace

bool is_python_space(char32_t code) { return is_white_space(code) || (code >= 0x1c && code <= 0x1f); }

std::size_t count_characters(std::string_view text) {
  Budget::spend_bytes(text.size());
  std::size_t count = 0;
  for_each_character(text, [&](const Character&) { ++count; });
  return count;
}

std::vector<std::string_view> characters_of(std::string_view text) {
  Budget::spend_steps(text.size());
  std::vector<std::string_view> characters;
  for_each_character(text, [&](const Character& character) { characters.push_back(character.bytes); });
  return characters;
}

std::string_view characters_between(std::string_view text, std::size_t begin, std::size_t end) {
  text = after_characters(text, begin);
  text.remove_suffix(after_characters(text, end - begin).size());
  return text;
}

std::size_t find_first(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return std::string_view::npos;
  // Unlike string_view::find, memmem takes linear time on any input.
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  const std::size_t at = found == nullptr ? std::string_view::npos : static_cast<std::size_t>(found - text.data());
  Budget::spend_bytes(std::min(at, text.size()) + part.size());
  return at;
}

std::size_t find_last(std::string_view text, std::string_view part) {
  for (std::size_t end = text.size() + 1; end-- > part.size();) {
    Budget::spend_bytes(decoding_cost + part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return std::string_view::npos;
}

std::string_view stripped(std::string_view text, Side side, std::optional<std::string_view> characters) {
  const auto goes = [&](const Character& character) {
    Budget::spend_bytes(decoding_cost);
    if (!characters) return is_python_space(character.code);
    return find_first(*characters, character.bytes) != std::string_view::npos;
  };
  while (side != Side::right && !text.empty()) {
    const Character first = first_character(text);
    if (!goes(first)) break;
    text.remove_prefix(first.bytes.size());
  }
  while (side != Side::left && !text.empty()) {
    const Character last = last_character(text);
    if (!goes(last)) break;
    text.remove_suffix(last.bytes.size());
  }
  return text;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separator, std::int64_t most,
                                       Side side) {
  if (separator.empty()) throw BadValue("the separator is empty");
  std::vector<std::string_view> parts;
  while (std::ssize(parts) != most) {
    Budget::spend_steps();
    const std::size_t at = side == Side::right ? find_last(text, separator) : find_first(text, separator);
    if (at == std::string_view::npos) break;
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator.size());
    parts.push_back(side == Side::right ? after : before);
    text = side == Side::right ? before : after;
  }
  parts.push_back(text);
  if (side == Side::right) std::ranges::reverse(parts);
  return parts;
}

std::vector<std::string_view> split_at_spaces(std::string_view text, std::int64_t most) {
  std::vector<std::string_view> words;
  for (text = stripped(text, Side::left); !text.empty(); text = stripped(text, Side::left)) {
    Budget::spend_steps();
    std::string_view rest = std::ssize(words) == most ? text.substr(text.size()) : text;
    while (!rest.empty() && !is_python_space(first_character(rest).code)) rest = after_characters(rest, 1);
    words.push_back(text.substr(0, text.size() - rest.size()));
    text = rest;
  }
  return words;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    Budget::spend_steps();
    std::string_view rest = text;
    while (!rest.empty() && !breaks_line(first_character(rest).code)) rest = after_characters(rest, 1);
    lines.push_back(text.substr(0, text.size() - rest.size()));
    text = after_characters(rest, rest.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

Text replaced(const Text& text, std::string_view old, const Text& replacement, std::int64_t most) {
  if (old.empty()) throw BadValue("replacing the empty string is not implemented");
  const std::vector<std::string_view> parts = split_at(text.view(), old, most, Side::left);
  Text result;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (index > 0) result.append(replacement);
    result.append(text, parts[index]);
  }
  return result;
}

Text in_case(const Text& text, LetterCase letter_case) {
  Budget::spend_steps(text.size() / 4);
  const bool is_title = letter_case == LetterCase::capitalized || letter_case == LetterCase::title_method;
  bool is_capital = letter_case != LetterCase::lower;
  Text result;
  result.append_converted(text, [&](std::string_view piece) {
    std::string converted;
    for_each_character(piece, [&](const Character& character) {
      converted += is_capital ? raised(character, is_title) : lowered(character);
      is_capital = is_followed_by_capital(character, letter_case);
    });
    return converted;
  });
  return result;
}

Text html_escaped(const Text& text) {
  Budget::spend_bytes(text.size() * decoding_cost);
  Text result;
  result.append_converted(text, [](std::string_view piece) {
    std::string escaped;
    for (const char byte : piece) {
      switch (byte) {
        case '&': escaped += "&amp;"; break;
        case '<': escaped += "&lt;"; break;
        case '>': escaped += "&gt;"; break;
        case '\'': escaped += "&#39;"; break;
        case '"': escaped += "&#34;"; break;
        default: escaped += byte;
      }
    }
    return escaped;
  });
  return result;
}

}  // namespace trainctl::jinja
