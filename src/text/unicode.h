#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/tokenizer/alignment.h"

namespace trainctl {

struct Character {
  char32_t code;
  std::string_view bytes;
};

/// The character that `text` starts with. A byte that starts none counts as U+FFFD.
Character first_character(std::string_view text);

void for_each_character(std::string_view text, const auto& action) {
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    const Character character = first < 0x80 ? Character{first, text.substr(0, 1)} : first_character(text);
    action(character);
    text.remove_prefix(character.bytes.size());
  }
}

/// The character that ends at `end`, which is not 0.
Character character_before(std::string_view text, std::size_t end);

/// What a reader takes for one character: an extended grapheme cluster. `text` is not empty.
std::string_view first_grapheme(std::string_view text);

std::string utf8_of(char32_t code);

bool is_white_space(char32_t code);
/// Unicode's punctuation, and ASCII's symbols.
bool is_punctuation(char32_t code);
bool is_numeric(char32_t code);
/// Control, format and private-use characters.
bool is_invisible(char32_t code);

std::string_view without_space_at_start(std::string_view text);
std::string_view without_space_at_end(std::string_view text);

/// The characters that have a byte in `span`.
TextSpan whole_characters(std::string_view text, TextSpan span);

// These note their changes in `alignment`, unless that is null.

enum class NormalForm : std::uint8_t { nfc, nfd, nfkc, nfkd };
std::string in_normal_form(std::string_view text, NormalForm form, Alignment* alignment);

std::string in_lower_case(std::string_view text, Alignment* alignment = nullptr);
/// Drops the marks that take no room of their own, or all combining marks.
std::string without_marks(std::string_view text, bool only_nonspacing, Alignment* alignment);

/// Takes the whole characters off the start of `bytes`, with U+FFFD for what is not UTF-8. Unless `is_last`, it leaves
/// the start of a character that more bytes may complete.
std::string take_characters(std::string& bytes, bool is_last);

}  // namespace trainctl
