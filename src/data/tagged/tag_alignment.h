#pragma once

#include "config/codec.h"
#include "data/tagged/tagged_corpus.h"
#include "text/words.h"

namespace trainctl {

/// Which tokens are given a tag to learn.
enum class LabelTokens : std::uint8_t {
  words,  ///< The first of each word that `predict` would find in the text.
  first,  ///< The first of each word that the file has.
  all,
};
template <>
inline constexpr std::array<std::string_view, 3> enum_names<LabelTokens> = {"words", "first", "all"};

struct AlignedDocument {
  TokenIds ids;
  TokenIds labels;
  /// Those whose predicted tags are read: the file's, or else those that the tokens make.
  std::vector<Word> words;
  /// The entities that start or end inside such a word, so that no tags can spell them.
  std::vector<Entity> misaligned;
};

AlignedDocument align_tags(const TaggedDocument& document, const Tokenizer& tokenizer, const TagSet& tags,
                           LabelTokens labelled);

}  // namespace trainctl
