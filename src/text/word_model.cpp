#include "text/word_model.h"

#include <algorithm>
#include <array>
#include <queue>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

constexpr TokenId no_token = -1;

const std::array<char32_t, 256>& characters_for_bytes() {
  static const std::array<char32_t, 256> characters = [] {
    std::array<char32_t, 256> table{};
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool is_printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      table.at(byte) = is_printable ? byte : spare++;
    }
    return table;
  }();
  return characters;
}

TokenId id_in(const ByText<TokenId>& vocabulary, std::string_view token) {
  const auto entry = vocabulary.find(token);
  return entry == vocabulary.end() ? no_token : entry->second;
}

class BpeModel final : public WordModel {
 public:
  explicit BpeModel(BpeSpec description) : spec_(std::move(description)) {
    for (std::size_t byte = 0; byte < 256; ++byte) {
      const std::string text(1, static_cast<char>(byte));
      byte_ids_.at(byte) = id_in(spec_.vocabulary, spec_.is_over_bytes ? bytes_to_unicode(text) : text);
    }
    std::int32_t rank = 0;
    for (const auto& [left, right] : std::exchange(spec_.merges, {})) {
      const std::array ids = {id_in(spec_.vocabulary, left), id_in(spec_.vocabulary, right),
                              id_in(spec_.vocabulary, left + right)};
      if (std::ranges::count(ids, no_token) > 0) {
        throw BadValue("a merge of tokens that its vocabulary lacks, ", in_quotes(cat(left, ' ', right)));
      }
      merges_[pair_key(ids[0], ids[1])] = {rank++, ids[2]};
    }
  }

  void encode(std::string_view word, Encoding& encoding) const override {
    if (merges_.empty() && !spec_.prefers_whole_words) {
      add_symbols(word, encoding.ids, encoding);
      return;
    }
    auto known = encoding.known_words.find(word);
    if (known == encoding.known_words.end()) {
      known = encoding.known_words.emplace(word, tokens_of(word, encoding)).first;
    }
    encoding.ids.insert(encoding.ids.end(), known->second.begin(), known->second.end());
  }

 private:
  struct Merge {
    std::int32_t rank;
    TokenId result;
  };

  static std::int64_t pair_key(TokenId left, TokenId right) { return (std::int64_t{left} * 0x1'0000'0000) + right; }

  void add_symbols(std::string_view word, TokenIds& ids, Encoding& encoding) const {
    const auto add = [&](std::string_view symbol) {
      const TokenId id =
          symbol.size() == 1 ? byte_ids_[static_cast<unsigned char>(symbol[0])] : id_in(spec_.vocabulary, symbol);
      if (id != no_token || spec_.unknown) {
        ids.push_back(id != no_token ? id : *spec_.unknown);
      } else if (encoding.unknown_characters++ == 0) {
        encoding.first_unknown = symbol;
      }
    };
    if (spec_.is_over_bytes) {
      for (const char& byte : word) add({&byte, 1});
    } else {
      for_each_character(word, [&](const Character& character) { add(character.bytes); });
    }
  }

  TokenIds tokens_of(std::string_view word, Encoding& encoding) const {
    if (spec_.prefers_whole_words) {
      const TokenId whole = id_in(spec_.vocabulary, spec_.is_over_bytes ? bytes_to_unicode(word) : std::string(word));
      if (whole != no_token) return {whole};
    }
    TokenIds ids;
    add_symbols(word, ids, encoding);
    merge(ids);
    return ids;
  }

  /// Joins the best-ranked pair, leftmost first, until none is left. A heap keeps very long words cheap.
  void merge(TokenIds& ids) const {
    const std::size_t end = ids.size();
    std::vector<std::size_t> next(end);
    std::vector<std::size_t> previous(end);
    const auto merge_at = [&](std::size_t left) -> const Merge* {
      if (left >= end || next[left] >= end || ids[left] == no_token) return nullptr;
      const auto found = merges_.find(pair_key(ids[left], ids[next[left]]));
      return found == merges_.end() ? nullptr : &found->second;
    };
    using Candidate = std::pair<std::int32_t, std::size_t>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](std::size_t left) {
      if (const Merge* found = merge_at(left)) candidates.emplace(found->rank, left);
    };
    for (std::size_t i = 0; i < end; ++i) {
      next[i] = i + 1;
      previous[i] = i == 0 ? end : i - 1;
      consider(i);
    }
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* found = merge_at(left);
      if (found == nullptr || found->rank != rank) continue;
      ids[left] = found->result;
      ids[next[left]] = no_token;
      next[left] = next[next[left]];
      if (next[left] < end) previous[next[left]] = left;
      consider(previous[left]);
      consider(left);
    }
    std::erase(ids, no_token);
  }

  BpeSpec spec_;
  std::array<TokenId, 256> byte_ids_{};
  std::unordered_map<std::int64_t, Merge> merges_;
};

class WordPieceModel final : public WordModel {
 public:
  WordPieceModel(ByText<TokenId> vocabulary, TokenId unknown, std::string prefix, std::int64_t longest_word)
      : vocabulary_(std::move(vocabulary)), unknown_(unknown), prefix_(std::move(prefix)), longest_word_(longest_word) {
    for (const auto& [piece, id] : vocabulary_) longest_piece_ = std::max(longest_piece_, piece.size());
  }

  void encode(std::string_view word, Encoding& encoding) const override {
    const std::size_t before = encoding.ids.size();
    std::int64_t characters = 0;
    for_each_character(word, [&](const Character& /*character*/) { ++characters; });
    if (characters <= longest_word_ && add_pieces(word, encoding.ids)) return;
    encoding.ids.resize(before);
    encoding.ids.push_back(unknown_);
  }

 private:
  /// Takes the longest known piece again and again. False if some part of the word starts none.
  bool add_pieces(std::string_view word, TokenIds& ids) const {
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      std::string piece = cat(prefix, word.substr(0, longest_piece_));
      while (piece.size() > prefix.size() && !vocabulary_.contains(piece)) piece.pop_back();
      if (piece.size() == prefix.size()) return false;
      ids.push_back(vocabulary_.at(piece));
      word.remove_prefix(piece.size() - prefix.size());
    }
    return true;
  }

  ByText<TokenId> vocabulary_;
  TokenId unknown_;
  std::string prefix_;
  std::int64_t longest_word_;
  std::size_t longest_piece_ = 0;
};

}  // namespace

std::unique_ptr<WordModel> make_bpe_model(BpeSpec description) {
  return std::make_unique<BpeModel>(std::move(description));
}

std::unique_ptr<WordModel> make_word_piece_model(ByText<TokenId> vocabulary, TokenId unknown, std::string prefix,
                                                 std::int64_t longest_word) {
  return std::make_unique<WordPieceModel>(std::move(vocabulary), unknown, std::move(prefix), longest_word);
}

std::string bytes_to_unicode(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) token += utf8_of(characters_for_bytes().at(static_cast<unsigned char>(byte)));
  return token;
}

std::string unicode_to_bytes(std::string_view token) {
  const auto& characters = characters_for_bytes();
  std::string bytes;
  for_each_character(token, [&](const Character& character) {
    const auto* found = std::ranges::find(characters, character.code);
    bytes += found == characters.end() ? std::string(character.bytes)
                                       : std::string(1, static_cast<char>(found - characters.begin()));
  });
  return bytes;
}

}  // namespace trainctl
