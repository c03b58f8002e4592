#include "data/tagged/tag_alignment.h"

#include <algorithm>

#include "core/batch.h"

namespace trainctl {
namespace {

/// Each of the file's words gets the first token in it. One that the tokenizer drops, or joins to another, gets none.
std::vector<Word> with_tokens(const std::vector<TaggedWord>& given, const std::vector<Word>& found) {
  std::vector<Word> words;
  auto next = found.begin();
  for (const TaggedWord& word : given) {
    while (next != found.end() && next->end <= word.begin) ++next;
    if (next != found.end() && next->begin < word.end) words.push_back({word.begin, word.end, (next++)->token});
  }
  return words;
}

std::span<const Word> words_in(const Entity& entity, std::span<const Word> words) {
  const auto first = std::ranges::upper_bound(words, entity.begin, {}, &Word::end);
  return {first, std::ranges::lower_bound(first, words.end(), entity.end, {}, &Word::begin)};
}

}  // namespace

AlignedDocument align_tags(const TaggedDocument& document, const Tokenizer& tokenizer, const TagSet& tags,
                           LabelTokens labelled) {
  AlignedTokens tokens = tokenizer.encode_aligned(document.text);
  const std::vector<Word> found = words_of(document.text, tokens, labelled == LabelTokens::all);
  AlignedDocument aligned{.ids = std::move(tokens.ids),
                          .words = document.words.empty() ? found : with_tokens(document.words, found)};
  const std::vector<Word>& learnt = labelled == LabelTokens::first ? aligned.words : found;
  aligned.labels.assign(aligned.ids.size(), ignored_target);
  const auto label = [&](const Word& word, std::int64_t tag) {
    aligned.labels[static_cast<std::size_t>(word.token)] = static_cast<TokenId>(tag);
  };
  const std::int64_t outside = tags.outside().value_or(ignored_target);
  for (const Word& word : learnt) label(word, outside);
  for (const Entity& entity : document.entities) {
    const std::span<const Word> own = words_in(entity, learnt);
    for (std::int64_t index = 0; const Word& word : own) {
      label(word, tags.tag_for(entity.type, index++, std::ssize(own)));
    }
    const std::span<const Word> read = words_in(entity, aligned.words);
    if (read.empty() || read.front().begin != entity.begin || read.back().end != entity.end) {
      aligned.misaligned.push_back(entity);
    }
  }
  return aligned;
}

}  // namespace trainctl
