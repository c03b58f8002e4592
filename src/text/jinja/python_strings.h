#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/jinja/traced_text.h"

namespace trainctl::jinja {

// The algorithms of Python's `str`, over UTF-8. Views that are returned point into the first argument.

/// Python counts four separators of ASCII as white space, which Unicode does not.
bool is_python_space(char32_t code);

std::size_t count_characters(std::string_view text);
std::vector<std::string_view> characters_of(std::string_view text);
/// From the character `begin` up to the character `end`.
std::string_view characters_between(std::string_view text, std::size_t begin, std::size_t end);

/// Offsets in bytes, or npos.
std::size_t find_first(std::string_view text, std::string_view part);
std::size_t find_last(std::string_view text, std::string_view part);

enum class Side : std::uint8_t { left, right, both };
/// Without `characters`, it takes white space off.
std::string_view stripped(std::string_view text, Side side, std::optional<std::string_view> characters = {});

/// Cuts at most `most` times, or everywhere if that is negative, starting from `side`.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separator, std::int64_t most, Side side);
std::vector<std::string_view> split_at_spaces(std::string_view text, std::int64_t most);
std::vector<std::string_view> split_lines(std::string_view text);

Text replaced(const Text& text, std::string_view old, const Text& replacement, std::int64_t most);

enum class LetterCase : std::uint8_t {
  lower,
  upper,
  capitalized,
  title_method,  ///< `str.title`, for which a word is a run of letters.
  title_filter,  ///< Jinja's `title`, for which a word follows a space, a hyphen or an opening bracket.
};
/// Throws for the few letters whose other case depends on their neighbours or is several letters.
Text in_case(const Text& text, LetterCase letter_case);

Text html_escaped(const Text& text);

}  // namespace trainctl::jinja
