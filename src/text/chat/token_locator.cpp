#include "text/chat/token_locator.h"

#include <algorithm>

#include "text/unicode.h"

namespace trainctl {

TokenLocator::TokenLocator(const Tokenizer& tokenizer, std::string_view text, const TokenIds& ids) {
  // Tokens that spell the text give their own spans, and no `trim_offsets` has taken their spaces.
  std::string spelt;
  for (const TokenId id : ids) {
    const std::size_t begin = spelt.size();
    spelt += tokenizer.bytes_of(id);
    spans_.push_back({begin, spelt.size()});
  }
  if (spelt == text) return;
  spans_ = tokenizer.encode_aligned(text).spans;
  // A special token does not stand for the white space that it has taken from its neighbour.
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (!tokenizer.is_special(ids[index])) continue;
    TextSpan& span = spans_[index];
    const std::string_view bare = without_space_at_start(text.substr(span.begin, span.end - span.begin));
    if (!bare.empty()) span = span_within(text, without_space_at_end(bare));
  }
}

std::pair<std::size_t, std::size_t> TokenLocator::tokens_over(std::size_t begin, std::size_t end) const {
  const auto first = std::ranges::upper_bound(spans_, begin, {}, &TextSpan::end);
  const auto last = std::ranges::lower_bound(spans_, end, {}, &TextSpan::begin);
  return {first - spans_.begin(), std::max(first, last) - spans_.begin()};
}

}  // namespace trainctl
