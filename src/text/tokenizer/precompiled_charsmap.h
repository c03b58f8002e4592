#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/alignment.h"

namespace trainctl {

/// SentencePiece's table of replacements, which is the normalizer `Precompiled`.
class PrecompiledCharsmap {
 public:
  /// Throws BadValue if it is damaged.
  explicit PrecompiledCharsmap(std::string_view base64);

  std::string apply(std::string_view text, Alignment* alignment) const;

 private:
  std::optional<std::string_view> replacement_for(std::string_view text) const;

  std::vector<std::uint32_t> trie_;
  std::string replacements_;  ///< Each ends with a zero byte.
};

}  // namespace trainctl
