#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace trainctl {

using TokenId = std::int32_t;
using TokenIds = std::vector<TokenId>;

struct TextHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard library's name
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};
template <class Value>
using ByText = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

/// The ids of a text so far, and what is remembered while it is encoded.
struct Encoding {
  TokenIds ids;
  /// Characters that have no token, and were left out.
  std::int64_t unknown_characters = 0;
  std::string first_unknown;
  ByText<TokenIds> known_words;
};

/// Turns one piece of text into tokens. It may be used from several threads.
class WordModel {
 public:
  virtual ~WordModel() = default;
  virtual void encode(std::string_view word, Encoding& encoding) const = 0;
};

struct BpeSpec {
  ByText<TokenId> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  ///< In the order that they apply.
  bool is_over_bytes = false;                               ///< Otherwise it starts from characters.
  bool prefers_whole_words = false;
  std::optional<TokenId> unknown;
};

/// Throws BadValue if a merge names a token that the vocabulary lacks.
std::unique_ptr<WordModel> make_bpe_model(BpeSpec description);

std::unique_ptr<WordModel> make_word_piece_model(ByText<TokenId> vocabulary, TokenId unknown, std::string prefix,
                                                 std::int64_t longest_word);

/// Byte-level vocabularies write each byte as a printable character. These convert, by the table of GPT-2's
/// `bytes_to_unicode`.
std::string bytes_to_unicode(std::string_view bytes);
std::string unicode_to_bytes(std::string_view token);

}  // namespace trainctl
