#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/alignment.h"

namespace trainctl {

using TokenId = std::int32_t;
using TokenIds = std::vector<TokenId>;

/// What SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "\u2581";

struct TextHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard library's name
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};
template <class Value>
using ByText = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

struct WordTokens {
  TokenIds ids;
  std::vector<TextSpan> spans;  ///< Within the word. Empty unless the encoding keeps spans.
};

/// The ids of a text so far, and what is remembered while it is encoded.
struct Encoding {
  TokenIds ids;
  /// Characters that have no token, and were left out.
  std::int64_t unknown_characters = 0;
  std::string first_unknown;
  ByText<WordTokens> known_words;
  bool keeps_spans = false;
  /// Of the tokens that the model has added since the caller last took these, within the word that it was given.
  std::vector<TextSpan> spans;

  void add(TokenId id, TextSpan span) {
    ids.push_back(id);
    if (keeps_spans) spans.push_back(span);
  }

  void leave_out(std::string_view character) {
    if (unknown_characters++ == 0) first_unknown = character;
  }

  /// Adds the tokens that `tokenise` gives, or gave when the word came before. Their spans move by `begin`.
  void add_word(std::string_view word, std::size_t begin, const auto& tokenise) {
    auto known = known_words.find(word);
    if (known == known_words.end()) known = known_words.emplace(word, tokenise()).first;
    const WordTokens& tokens = known->second;
    ids.insert(ids.end(), tokens.ids.begin(), tokens.ids.end());
    for (const TextSpan& span : tokens.spans) spans.push_back({begin + span.begin, begin + span.end});
  }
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
  bool fuses_unknown = false;
  bool has_byte_fallback = false;
};

/// Throws BadValue if a merge names a token that the vocabulary lacks.
std::unique_ptr<WordModel> make_bpe_model(BpeSpec description);

std::unique_ptr<WordModel> make_word_piece_model(ByText<TokenId> vocabulary, TokenId unknown, std::string prefix,
                                                 std::int64_t longest_word);

/// Byte-level vocabularies write each byte as a printable character. These convert, by the table of GPT-2's
/// `bytes_to_unicode`.
std::string bytes_to_unicode(std::string_view bytes);
std::string unicode_to_bytes(std::string_view token);

/// Byte fallback spells a character that has no token as its bytes, with tokens such as `<0x0A>`. These convert.
std::string token_of_byte(char byte);
std::optional<char> byte_of_token(std::string_view token);

}  // namespace trainctl
