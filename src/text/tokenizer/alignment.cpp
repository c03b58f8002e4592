#include "text/tokenizer/alignment.h"

#include <algorithm>

namespace trainctl {

TextSpan Alignment::source_of(TextSpan result) const {
  const std::size_t begin = source_of_byte(result.begin).begin;
  return {begin, result.begin == result.end ? begin : source_of_byte(result.end - 1).end};
}

TextSpan Alignment::source_of_byte(std::size_t at) const {
  const auto next = std::ranges::upper_bound(changes_, at, {}, [](const Change& one) { return one.result.begin; });
  const Change last = next == changes_.begin() ? Change() : *std::prev(next);
  if (at < last.result.end) return last.source;
  const std::size_t copied = last.source.end + (at - last.result.end);
  return {copied, copied + 1};
}

void Rewriter::replace(std::string_view part, std::string_view replacement) {
  const TextSpan source = span_within(text_, part);
  result_ += text_.substr(done_, source.begin - done_);
  const bool moves_nothing = part.size() == 1 && replacement.size() == 1;
  if (alignment_ != nullptr && !moves_nothing) {
    alignment_->add(source, {result_.size(), result_.size() + replacement.size()});
  }
  result_ += replacement;
  done_ = source.end;
}

std::string Rewriter::finish() {
  result_ += text_.substr(done_);
  return std::move(result_);
}

}  // namespace trainctl
