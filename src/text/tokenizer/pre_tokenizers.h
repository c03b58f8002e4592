#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/pattern.h"

namespace trainctl {

using PieceSink = std::function<void(std::string_view piece)>;

/// Cuts text into the pieces that no token may cross, which are views into it. It may be used from several threads.
using PreTokenizer = std::function<void(std::string_view text, const PieceSink& sink)>;

/// Where a text lies in its document. SentencePiece's tokenizers put a space before some texts, and not before others.
enum class TextPosition : std::uint8_t {
  start,
  later,      ///< After an added token, or another boundary that the tokenizer draws.
  continued,  ///< Directly after other text, from which only the caller has parted it.
};

/// It either splits a piece or rewrites it.
struct PreTokenizerStage {
  enum class Scope : std::uint8_t { all, not_continued, start };

  PreTokenizer split;
  TextRewrite rewrite;
  Scope scope = Scope::all;

  bool applies_at(TextPosition position) const {
    return scope == Scope::all || position == TextPosition::start ||
           (scope == Scope::not_continued && position == TextPosition::later);
  }
};

/// Which pieces go on: the matches, what lies between them, or both.
struct KeptPieces {
  /// The gap that a match forms one piece with.
  enum class Merged : std::uint8_t { none, previous, next };

  bool matches = true;
  bool gaps = true;
  Merged merged = Merged::none;
};

PreTokenizer split_by_pattern(std::shared_ptr<const Pattern> pattern, KeptPieces kept = {});

/// Each character that `is_match` accepts is a match, or each run of them.
PreTokenizer split_by_character(bool (*is_match)(char32_t), KeptPieces kept = {}, bool joins_runs = false);

/// GPT-2's words: contractions, and runs of letters, digits or signs with the space before them.
PreTokenizer split_as_gpt2();

/// Puts a space before a piece, unless that starts with one or with `mark`, which stands for one.
TextRewrite add_prefix_space(std::string mark = " ");

TextRewrite replace_spaces(std::string mark);

}  // namespace trainctl
