#pragma once

#include <span>

#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// Follows a text through a tokenizer's stages, and gives each token its span in the original and its word's number.
/// Every view that it is given lies in the text that was entered last, or else in the original.
class SpanTracker {
 public:
  /// It adds to the spans and the words of `tokens`.
  SpanTracker(std::string_view original, const TokenizerParts& parts, AlignedTokens& tokens)
      : original_(original), parts_(parts), tokens_(tokens) {}

  /// Goes on in `result`, which `passes` have made of `source`. Both must last until `leave`.
  void enter(std::string_view source, std::string_view result, std::span<const Alignment> passes);
  void leave() { layers_.pop_back(); }

  /// A piece that the model has cut into tokens, with their spans within it.
  void add_word(std::string_view word, std::span<const TextSpan> spans);
  /// An added token, with the white space that it has taken.
  void add_whole_word(std::string_view word);

 private:
  struct Layer {
    std::string_view text;
    std::span<const Alignment> passes;
    std::size_t source_begin = 0;  ///< In the layer before.
  };

  std::string_view current() const { return layers_.empty() ? original_ : layers_.back().text; }
  void add_token(std::string_view token, bool is_of_bytes);
  TextSpan trimmed(TextSpan span, std::string_view token, bool is_of_bytes) const;

  std::string_view original_;
  const TokenizerParts& parts_;
  AlignedTokens& tokens_;
  std::vector<Layer> layers_;
  std::int32_t word_ = 0;
};

}  // namespace trainctl
