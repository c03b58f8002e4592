#include "text/words.h"

#include <algorithm>
#include <utility>

#include "text/unicode.h"

namespace trainctl {
namespace {

bool is_written_without_spaces(char32_t code) {
  // Thai and Lao; Myanmar; Khmer; kana; and three ranges of Han.
  constexpr std::array<std::pair<char32_t, char32_t>, 7> scripts = {{{0x0e00, 0x0eff},
                                                                     {0x1000, 0x109f},
                                                                     {0x1780, 0x17ff},
                                                                     {0x3040, 0x30ff},
                                                                     {0x3400, 0x9fff},
                                                                     {0xf900, 0xfaff},
                                                                     {0x20000, 0x3ffff}}};
  return std::ranges::any_of(scripts, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

/// Whether one word runs from the character before `end` to the character at `begin`.
bool runs_on(std::string_view text, std::size_t end, std::size_t begin) {
  std::size_t from = end - 1;
  while (from > 0 && (static_cast<unsigned char>(text[from]) & 0xc0U) == 0x80) --from;
  const std::size_t to = begin + first_character(text.substr(begin)).bytes.size();
  bool is_unbroken = true;
  for_each_character(text.substr(from, to - from), [&](const Character& character) {
    const char32_t code = character.code;
    is_unbroken = is_unbroken && !is_white_space(code) && !is_punctuation(code) && !is_written_without_spaces(code);
  });
  return is_unbroken;
}

/// A normalizer may have dropped the accents of a word's last letter.
std::size_t after_marks(std::string_view text, std::size_t end) {
  while (end < text.size() && static_cast<unsigned char>(text[end]) >= 0x80) {
    const std::string_view next = first_character(text.substr(end)).bytes;
    if (!without_marks(next, false, nullptr).empty()) break;
    end += next.size();
  }
  return end;
}

}  // namespace

TextSpan trimmed_span(std::string_view text, TextSpan span) {
  const std::string_view rest = without_space_at_start(text.substr(span.begin, span.end - span.begin));
  const std::size_t begin = span.end - rest.size();
  return {begin, begin + without_space_at_end(rest).size()};
}

std::vector<Word> words_of(std::string_view text, const AlignedTokens& tokens, bool splits_subwords) {
  std::vector<Word> words;
  std::size_t end = 0;
  bool is_space = false;
  for (std::size_t token = 0; token < tokens.ids.size(); ++token) {
    const TextSpan span = trimmed_span(text, tokens.spans[token]);
    const bool follows_space = std::exchange(is_space, span.begin == span.end);
    if (is_space) continue;
    const bool is_of_same_word = token > 0 && tokens.words[token] == tokens.words[token - 1];
    // Several tokens may share one character.
    const bool continues =
        !words.empty() && (span.begin < end || (!splits_subwords && is_of_same_word && runs_on(text, end, span.begin)));
    if (!continues) {
      // As in `transformers`, a space that is a token of its own carries the tag of the word that it belongs to.
      const std::size_t first = follows_space && is_of_same_word ? token - 1 : token;
      words.push_back({.begin = static_cast<std::int64_t>(span.begin), .token = static_cast<std::int64_t>(first)});
    }
    if (span.end > end) end = after_marks(text, span.end);
    words.back().end = static_cast<std::int64_t>(end);
  }
  return words;
}

}  // namespace trainctl
