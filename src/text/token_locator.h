#pragma once

#include "text/tokenizer.h"

namespace trainctl {

/// Finds the tokens that stand for a part of a text. It never encodes that part alone, which could give other tokens.
class TokenLocator {
 public:
  /// `ids` are those of `text`. The tokenizer and the text must outlive it.
  TokenLocator(const Tokenizer& tokenizer, std::string_view text, const TokenIds& ids);

  /// The first token that overlaps these bytes, and the one after the last. Throws BadValue if that cannot be told.
  std::pair<std::size_t, std::size_t> tokens_over(std::size_t begin, std::size_t end) const;

 private:
  /// A place where encoding can start afresh.
  struct Anchor {
    std::size_t in_text = 0;
    std::size_t in_decoded = 0;
  };

  std::size_t decoded_offset(std::size_t offset) const;

  const Tokenizer& tokenizer_;
  std::string_view text_;
  /// The tokens' bytes in a row. It differs from the text if that is normalised, or gains or loses spaces.
  std::string decoded_;
  std::vector<std::size_t> bounds_ = {0};  ///< Of the tokens, in `decoded_`.
  std::vector<Anchor> anchors_;            ///< The start, and the special tokens. Empty if the two texts are equal.
};

}  // namespace trainctl
