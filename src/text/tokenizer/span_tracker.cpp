#include "text/tokenizer/span_tracker.h"

#include <ranges>

#include "text/unicode.h"

namespace trainctl {
namespace {

/// The numbers of spaces at the two ends of a token. One that has nothing else has them all at both.
struct OuterSpaces {
  std::size_t leading = 0;
  std::size_t trailing = 0;
  bool is_all = true;
};

/// A byte-level vocabulary writes other white space as letters, which `tokenizers` does not trim.
OuterSpaces outer_spaces(std::string_view token, bool is_of_bytes) {
  OuterSpaces spaces;
  for_each_character(token, [&](const Character& character) {
    const bool is_space = is_of_bytes ? character.code == ' ' : is_white_space(character.code);
    spaces.is_all = spaces.is_all && is_space;
    if (spaces.is_all) ++spaces.leading;
    spaces.trailing = is_space ? spaces.trailing + 1 : 0;
  });
  return spaces;
}

}  // namespace

void SpanTracker::enter(std::string_view source, std::string_view result, std::span<const Alignment> passes) {
  layers_.push_back({.text = result, .passes = passes, .source_begin = span_within(current(), source).begin});
}

void SpanTracker::add_word(std::string_view word, std::span<const TextSpan> spans) {
  for (const TextSpan& span : spans) add_token(word.substr(span.begin, span.end - span.begin), parts_.is_over_bytes);
  ++word_;
}

void SpanTracker::add_whole_word(std::string_view word) {
  add_token(word, false);
  ++word_;
}

void SpanTracker::add_token(std::string_view token, bool is_of_bytes) {
  TextSpan span = whole_characters(current(), span_within(current(), token));
  for (const Layer& layer : std::views::reverse(layers_)) {
    for (const Alignment& pass : std::views::reverse(layer.passes)) span = pass.source_of(span);
    span = {layer.source_begin + span.begin, layer.source_begin + span.end};
  }
  tokens_.spans.push_back(parts_.trimming == OffsetTrimming::none ? span : trimmed(span, token, is_of_bytes));
  tokens_.words.push_back(word_);
}

/// `tokenizers` takes a character off the span for each of the token's spaces, and so cuts off a letter where a stage
/// has put the space in. Here a token that has more than spaces loses only white space.
TextSpan SpanTracker::trimmed(TextSpan span, std::string_view token, bool is_of_bytes) const {
  OuterSpaces spaces = outer_spaces(token, is_of_bytes);
  const bool is_first = tokens_.spans.empty() || span.begin == 0;
  if (is_first && spaces.leading == 1 && parts_.trimming == OffsetTrimming::all_but_prefix_space) spaces.leading = 0;
  const auto may_go = [&](const Character& character) { return spaces.is_all || is_white_space(character.code); };
  for (; spaces.leading > 0 && span.begin < span.end; --spaces.leading) {
    const Character first = first_character(original_.substr(span.begin, span.end - span.begin));
    if (!may_go(first)) break;
    span.begin += first.bytes.size();
  }
  for (; spaces.trailing > 0 && span.begin < span.end; --spaces.trailing) {
    const Character last = character_before(original_.substr(span.begin), span.end - span.begin);
    if (!may_go(last)) break;
    span.end -= last.bytes.size();
  }
  return span;
}

}  // namespace trainctl
