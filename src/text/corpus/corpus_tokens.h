#pragma once

#include "text/corpus/corpus.h"
#include "text/corpus/token_file.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// How documents are laid out in a token file.
struct DocumentLayout {
  TokenIds before;
  TokenIds after;
  bool lists_records = false;
};

/// The corpus as tokens, from the cache if they are there.
std::shared_ptr<const TokenFile> tokenise(const Corpus& corpus, const Tokenizer& tokenizer,
                                          const DocumentLayout& layout);

/// The different characters of a corpus, in the order of their codes.
class CharacterSet {
 public:
  void add(std::string_view text);
  std::vector<std::string> characters() const;

 private:
  std::vector<char> is_seen_ = std::vector<char>(0x110000);
};

}  // namespace trainctl
