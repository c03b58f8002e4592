#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace trainctl {

using PieceSink = std::function<void(std::string_view piece)>;

/// Cuts text into the pieces that no token may cross. It may be used from several threads.
using PreTokenizer = std::function<void(std::string_view text, const PieceSink& sink)>;

/// Which pieces go on: the matches, what lies between them, or both.
struct KeptPieces {
  bool matches = true;
  bool gaps = true;
};

/// `pattern` is in Oniguruma's syntax, as in tokenizer.json. Throws BadValue if it is not valid.
PreTokenizer split_by_pattern(const std::string& pattern, KeptPieces kept = {}, bool is_literal = false);

/// Each character that `is_match` accepts is a match, or each run of them.
PreTokenizer split_by_character(bool (*is_match)(char32_t), KeptPieces kept = {}, bool joins_runs = false);

/// GPT-2's words: contractions, and runs of letters, digits or signs with the space before them.
PreTokenizer split_as_gpt2();

}  // namespace trainctl
