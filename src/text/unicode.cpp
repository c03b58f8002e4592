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

bool is_continuation(unsigned char byte) { return (byte & 0xc0U) == 0x80; }

/// The number of characters that this one decomposes into.
std::ptrdiff_t decomposed_length(char32_t code, utf8proc_option_t options) {
  if (code < 0x80) return 1;
  std::array<utf8proc_int32_t, 18> codes{};  // U+FDFA has the most.
  return utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), codes.data(), std::ssize(codes), options,
                                 nullptr);
}

/// A text and its normal form decompose into the same row of characters. Each character of either covers a stretch of
/// that row, so one of the normal form comes from those of the text whose stretches meet its own. As in `tokenizers`,
/// marks that were sorted keep the places that they have moved to.
void align_normal_form(std::string_view text, std::string_view normal, utf8proc_option_t decomposition,
                       Alignment& alignment) {
  TextSpan source;
  std::ptrdiff_t unused = 0;  // What is left of the stretch of the last character taken from the text.
  std::size_t last_begin = 0;
  for_each_character(normal, [&](const Character& character) {
    source.begin = unused > 0 ? last_begin : source.end;
    unused -= decomposed_length(character.code, decomposition);
    while (unused < 0 && source.end < text.size()) {
      const Character next = first_character(text.substr(source.end));
      unused += decomposed_length(next.code, decomposition);
      last_begin = source.end;
      source.end += next.bytes.size();
    }
    const bool is_copy = unused == 0 && text.substr(source.begin, source.end - source.begin) == character.bytes;
    if (!is_copy) alignment.add(source, span_within(normal, character.bytes));
  });
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  if (length <= 0) return {replacement, text.substr(0, 1)};
  return {static_cast<char32_t>(code), text.substr(0, static_cast<std::size_t>(length))};
}

Character character_before(std::string_view text, std::size_t end) {
  const std::size_t begin = whole_characters(text, {end - 1, end}).begin;
  return first_character(text.substr(begin, end - begin));
}

TextSpan whole_characters(std::string_view text, TextSpan span) {
  constexpr int most_continuations = 3;
  const auto is_inside = [&](std::size_t at) {
    return at > 0 && at < text.size() && is_continuation(static_cast<unsigned char>(text[at]));
  };
  for (int step = 0; step < most_continuations && is_inside(span.begin); ++step) --span.begin;
  for (int step = 0; step < most_continuations && is_inside(span.end); ++step) ++span.end;
  return span;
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

std::string in_normal_form(std::string_view text, NormalForm form, Alignment* alignment) {
  if (is_ascii(text)) return std::string(text);
  const bool composes = form == NormalForm::nfc || form == NormalForm::nfkc;
  const bool simplifies = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const auto options = [&](utf8proc_option_t direction) {
    return static_cast<utf8proc_option_t>(UTF8PROC_STABLE | direction | (simplifies ? UTF8PROC_COMPAT : 0));
  };
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(bytes_of(text), std::ssize(text), &result,
                                               options(composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  if (length < 0) return std::string(text);
  std::string normal(result, result + length);
  if (alignment != nullptr && normal != text) align_normal_form(text, normal, options(UTF8PROC_DECOMPOSE), *alignment);
  return normal;
}

std::string in_lower_case(std::string_view text, Alignment* alignment) {
  constexpr char32_t dotted_capital_i = 0x130;  // The one character that becomes two.
  Rewriter result(text, alignment);
  for_each_character(text, [&](const Character& character) {
    const auto code = static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code)));
    if (code == character.code) return;
    result.replace(character.bytes, character.code == dotted_capital_i ? "i\u0307" : utf8_of(code));
  });
  return result.finish();
}

std::string without_marks(std::string_view text, bool only_nonspacing, Alignment* alignment) {
  const utf8proc_category_t last = only_nonspacing ? UTF8PROC_CATEGORY_MN : UTF8PROC_CATEGORY_ME;
  Rewriter result(text, alignment);
  for_each_character(text, [&](const Character& character) {
    if (character.code >= 0x80 && is_between(character.code, UTF8PROC_CATEGORY_MN, last)) {
      result.replace(character.bytes, "");
    }
  });
  return result.finish();
}

std::string take_characters(std::string& bytes, bool is_last) {
  std::string characters;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    const bool is_broken = character.code == replacement && character.bytes.size() == 1;
    if (is_broken && !is_last && rest.size() < 4 && std::ranges::all_of(rest.substr(1), is_continuation)) break;
    characters += utf8_of(character.code);
    rest.remove_prefix(character.bytes.size());
  }
  bytes.erase(0, bytes.size() - rest.size());
  return characters;
}

}  // namespace trainctl
