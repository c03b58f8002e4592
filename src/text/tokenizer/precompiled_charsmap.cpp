// The table is a size, a double-array trie of that many bytes, and the texts that its leaves point at. In such a trie
// the child of a node for a byte lies at `node ^ offset ^ byte`, and holds that byte as its label. The layout of a
// node's 32 bits is that of the library darts-clone.

#include "text/tokenizer/precompiled_charsmap.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

struct TrieNode {
  std::uint32_t bits;

  std::uint32_t label() const { return bits & 0x8000'00ffU; }
  bool has_leaf() const { return (bits & 0x100U) != 0; }
  std::uint32_t offset() const { return (bits >> 10U) << ((bits & 0x200U) != 0 ? 8U : 0U); }
  std::uint32_t leaf_value() const { return bits & 0x7fff'ffffU; }
};

/// Its padding becomes zero bytes. Empty if it is not valid.
std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  bytes.resize(static_cast<std::size_t>(std::max(size, 0)));
  return bytes;
}

}  // namespace

PrecompiledCharsmap::PrecompiledCharsmap(std::string_view base64) {
  const std::string bytes = from_base64(base64);
  std::uint32_t trie_bytes = 0;
  constexpr std::size_t word = sizeof trie_bytes;
  if (bytes.size() >= word) std::memcpy(&trie_bytes, bytes.data(), word);
  if (trie_bytes < word || trie_bytes > bytes.size() - word) throw BadValue("a damaged precompiled_charsmap");
  trie_.resize(trie_bytes / word);
  std::memcpy(trie_.data(), bytes.data() + word, trie_.size() * word);
  replacements_ = bytes.substr(word + trie_bytes);
}

/// The shortest start of `text` that is in the table counts for all of it, as in `tokenizers`.
std::optional<std::string_view> PrecompiledCharsmap::replacement_for(std::string_view text) const {
  constexpr std::size_t longest_replacement = 256;
  std::size_t at = TrieNode{trie_[0]}.offset();
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    at ^= byte;
    if (byte == 0 || at >= trie_.size() || TrieNode{trie_[at]}.label() != byte) break;
    const TrieNode node{trie_[at]};
    at ^= node.offset();
    if (!node.has_leaf() || at >= trie_.size()) continue;
    const std::size_t start = std::min<std::size_t>(TrieNode{trie_[at]}.leaf_value(), replacements_.size());
    const std::string_view rest = std::string_view(replacements_).substr(start, longest_replacement);
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

std::string PrecompiledCharsmap::apply(std::string_view text, Alignment* alignment) const {
  constexpr std::size_t longest_whole_grapheme = 5;
  Rewriter result(text, alignment);
  while (!text.empty()) {
    const std::string_view grapheme = first_grapheme(text);
    text.remove_prefix(grapheme.size());
    const auto whole = grapheme.size() <= longest_whole_grapheme ? replacement_for(grapheme) : std::nullopt;
    if (whole) {
      result.replace(grapheme, *whole);
      continue;
    }
    for_each_character(grapheme, [&](const Character& character) {
      if (const auto replacement = replacement_for(character.bytes)) result.replace(character.bytes, *replacement);
    });
  }
  return result.finish();
}

}  // namespace trainctl
