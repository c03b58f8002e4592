#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainctl {

struct Letter {
  char32_t code;
  std::string_view bytes;
};

/// The letter that `text` starts with. A byte that starts none counts as U+FFFD.
Letter first_letter(std::string_view text);

void for_each_letter(std::string_view text, const auto& action) {
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    const Letter letter = first < 0x80 ? Letter{first, text.substr(0, 1)} : first_letter(text);
    action(letter);
    text.remove_prefix(letter.bytes.size());
  }
}

std::string utf8_of(char32_t code);

bool is_white_space(char32_t code);
/// Unicode's punctuation, and ASCII's symbols.
bool is_punctuation(char32_t code);
bool is_numeric(char32_t code);
/// Control, format and private-use letters.
bool is_invisible(char32_t code);

enum class NormalForm : std::uint8_t { nfc, nfd, nfkc, nfkd };
std::string in_normal_form(std::string_view text, NormalForm form);

std::string in_lower_case(std::string_view text);
/// Drops the marks that take no room of their own, or all combining marks.
std::string without_marks(std::string_view text, bool only_nonspacing);

/// Takes the whole letters off the start of `bytes`, with U+FFFD for what is not UTF-8. Unless `is_last`, it leaves the
/// start of a letter that more bytes may complete.
std::string take_letters(std::string& bytes, bool is_last);

}  // namespace trainctl
