#pragma once

#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// Finds the tokens that stand for a part of a text. It never encodes that part alone, which could give other tokens.
class TokenLocator {
 public:
  /// `ids` are those of `text`.
  TokenLocator(const Tokenizer& tokenizer, std::string_view text, const TokenIds& ids);

  /// The first token that overlaps these bytes, and the one after the last.
  std::pair<std::size_t, std::size_t> tokens_over(std::size_t begin, std::size_t end) const;

 private:
  std::vector<TextSpan> spans_;
};

}  // namespace trainctl
