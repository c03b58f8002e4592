#include "text/token_locator.h"

#include <algorithm>

#include "base/error.h"

namespace trainctl {

TokenLocator::TokenLocator(const Tokenizer& tokenizer, std::string_view text, const TokenIds& ids)
    : tokenizer_(tokenizer), text_(text) {
  for (const TokenId id : ids) {
    decoded_ += tokenizer.bytes_of(id);
    bounds_.push_back(decoded_.size());
  }
  if (decoded_ == text) return;
  anchors_.emplace_back();
  std::size_t from = 0;
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (!tokenizer.is_special(ids[index])) continue;
    const std::string& token = tokenizer.bytes_of(ids[index]);
    const std::size_t at = text.find(token, from);
    if (at == std::string_view::npos) continue;  // The unknown token stands for other text.
    anchors_.push_back({.in_text = at, .in_decoded = bounds_[index]});
    from = at + token.size();
  }
}

std::pair<std::size_t, std::size_t> TokenLocator::tokens_over(std::size_t begin, std::size_t end) const {
  const auto first = std::ranges::upper_bound(bounds_, decoded_offset(begin)) - 1;
  const auto last = std::ranges::lower_bound(bounds_, decoded_offset(end));
  return {first - bounds_.begin(), std::max(first, last) - bounds_.begin()};
}

/// The text up to the offset may get other tokens than it has within the whole, but they stand for the same bytes.
std::size_t TokenLocator::decoded_offset(std::size_t offset) const {
  if (anchors_.empty()) return offset;
  const Anchor& anchor = *(std::ranges::upper_bound(anchors_, offset, {}, &Anchor::in_text) - 1);
  std::string start;
  for (const TokenId id : tokenizer_.encode(text_.substr(anchor.in_text, offset - anchor.in_text))) {
    start += tokenizer_.bytes_of(id);
  }
  const std::string_view whole = std::string_view(decoded_).substr(anchor.in_decoded);
  const auto shared = static_cast<std::size_t>(std::ranges::mismatch(start, whole).in1 - start.begin());
  // An added token that follows may have taken the white space before it.
  if (!trim(std::string_view(start).substr(shared)).empty()) {
    throw BadValue("the tokenizer joins the first or last character of an answer with the chat template's text; ",
                   "change that character");
  }
  return anchor.in_decoded + shared;
}

}  // namespace trainctl
