#pragma once

#include "core/model.h"
#include "inference/generation_settings.h"
#include "inference/text_output.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// A text that is being generated.
struct Continuation {
  enum class End : std::uint8_t { none, stop, length };

  TokenIds text;  ///< The prompt, and what has followed.
  TextOutput output;
  std::int64_t new_tokens = 0;
  End end = End::none;
};

/// Continues texts token by token, with a cache of keys and values. Each gets the tokens that it would get alone.
class Decoder {
 public:
  struct Setup {
    std::string name;  ///< For errors.
    std::int64_t window = 0;
    bool has_cache = false;  ///< Otherwise the model takes only its whole window.
    bool is_chat = false;    ///< An answer ends where the window does. Other text slides through it.
    TokenIds end_tokens;
    RandomKey key;
  };

  Decoder(const Model& model, const Tokenizer& tokenizer, GenerationSettings settings, Setup setup)
      : model_(model), tokenizer_(tokenizer), settings_(std::move(settings)), setup_(std::move(setup)) {}

  const GenerationSettings& settings() const { return settings_; }
  std::int64_t window() const { return setup_.window; }

  /// A text that starts with the last one, as a conversation's next turn does, costs only its new tokens.
  void complete(Continuation& row);
  void complete_together(std::span<Continuation> rows);

 private:
  Tensor next_scores(const TokenIds& text);
  /// For each row of `ids`, at `position`.
  Tensor scores_at(const Tensor& ids, std::int64_t position, const NamedTensors& side, AttentionCache* cache) const;
  void add_token(Continuation& row, const Tensor& scores) const;

  const Model& model_;
  const Tokenizer& tokenizer_;
  GenerationSettings settings_;
  Setup setup_;
  AttentionCache cache_;
  TokenIds cached_text_;
};

}  // namespace trainctl
