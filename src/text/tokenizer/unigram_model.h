#pragma once

#include "text/tokenizer/word_model.h"

namespace trainctl {

struct UnigramPiece {
  std::string text;
  double score = 0;  ///< Its log-probability.
  TokenId id = 0;
};

std::unique_ptr<WordModel> make_unigram_model(std::vector<UnigramPiece> pieces, std::optional<TokenId> unknown,
                                              bool has_byte_fallback);

}  // namespace trainctl
