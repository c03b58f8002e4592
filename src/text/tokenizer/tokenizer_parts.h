#pragma once

#include <array>

#include "base/assets.h"
#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/word_model.h"

namespace trainctl {

/// A token that is matched in the text as it stands, before any splitting.
struct AddedToken {
  std::string text;
  TokenId id = 0;
  bool is_special = false;
  bool is_normalised = false;  ///< Whether it is looked for after the normalisers.
  bool takes_space_before = false;
  bool takes_space_after = false;
};

/// One item of the post-processor's template, which frames a model's input: fixed tokens, or the place of the first or
/// second text.
struct TemplatePiece {
  TokenIds ids;
  std::optional<std::size_t> text;
  TokenId type = 0;
};

/// The post-processor's `trim_offsets`: which of the spaces at a token's ends are left out of its span.
enum class OffsetTrimming : std::uint8_t { none, all, all_but_prefix_space };

struct SpecialTokens {
  std::optional<TokenId> start;
  std::optional<TokenId> end;
  std::optional<TokenId> padding;
  std::optional<TokenId> mask;
};

/// What a tokenizer's files describe.
struct TokenizerParts {
  std::vector<AddedToken> added;
  std::vector<Normaliser> normalisers;
  std::vector<PreTokenizerStage> pre_tokenizers;
  std::unique_ptr<WordModel> model;
  bool is_over_bytes = false;
  OffsetTrimming trimming = OffsetTrimming::none;
  /// For one text, and for a pair.
  std::array<std::vector<TemplatePiece>, 2> frames = {{{{.text = 0}}, {{.text = 0}, {.text = 1, .type = 1}}}};
  std::vector<std::string> texts;  ///< What each id stands for, as bytes.
  bool strips_leading_space = false;
  SpecialTokens special;
  std::optional<std::int64_t> max_length;
  bool truncates_left = false;
  bool gives_token_types = true;
};

/// Reads tokenizer.json, and the roles of tokens from tokenizer_config.json and special_tokens_map.json. It throws for
/// a stage that is not implemented. `place` is for errors.
TokenizerParts read_tokenizer_parts(const Assets& files, const std::string& place);

}  // namespace trainctl
