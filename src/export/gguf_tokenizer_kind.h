#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace trainctl {

/// Which of llama.cpp's built-in tokenizers does what a tokenizer.json describes.
struct GgufTokenizerKind {
  /// Where a SentencePiece tokenizer puts a space.
  enum class Prefix : std::uint8_t {
    never,
    each_text,     ///< At the start and after each added token, as llama.cpp does.
    unless_there,  ///< The same, but only before a text that has none.
    first_text,    ///< Only at the start, and only if there is none.
  };

  bool is_sentencepiece = false;
  std::string pre = "default";  ///< The name of a byte-level tokenizer's pattern.
  Prefix prefix = Prefix::never;
  /// Whether added tokens take the white space after them, as llama.cpp has it for Phi-3.
  bool strips_as_phi3 = false;
};

/// Throws BadValue, with the stage's name, if there is none.
GgufTokenizerKind gguf_tokenizer_kind(const nlohmann::json& stages);

}  // namespace trainctl
