#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// A stretch of a text that gets one tag, in bytes, and the token that carries it.
struct Word {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t token = 0;
};

/// Groups a text's tokens into words. These are the tokenizer's own, but they also end at punctuation, which
/// SentencePiece leaves attached, and between the tokens of scripts that have no spaces. With `splits_subwords`, every
/// token is a word.
std::vector<Word> words_of(std::string_view text, const AlignedTokens& tokens, bool splits_subwords);

/// The same stretch without white space at its ends. It may be empty.
TextSpan trimmed_span(std::string_view text, TextSpan span);

}  // namespace trainctl
