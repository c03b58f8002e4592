#include "text/tokenizer/word_model.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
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
      fallback_ids_.at(byte) = spec_.has_byte_fallback ? id_in(spec_.vocabulary, token_of_byte(text[0])) : no_token;
    }
    find_word_ends();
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
      for_each_symbol(word, encoding, [&](TokenId id, TextSpan span) { encoding.add(id, span); });
      return;
    }
    for (std::string_view rest = word; !rest.empty();) {
      const std::string_view part = rest.substr(0, first_word_end(rest));
      encoding.add_word(part, word.size() - rest.size(), [&] { return tokens_of(part, encoding); });
      rest.remove_prefix(part.size());
    }
  }

 private:
  struct Merge {
    std::int32_t rank;
    TokenId result;
  };

  static std::int64_t pair_key(TokenId left, TokenId right) { return (std::int64_t{left} * 0x1'0000'0000) + right; }

  /// SentencePiece's tokenizers hand over a whole text. Where no merge joins a space to what is before it, the text can
  /// be taken word by word with the same result, and words can be remembered.
  void find_word_ends() {
    if (spec_.is_over_bytes || spec_.prefers_whole_words || !spec_.vocabulary.contains(space_mark)) return;
    for (std::size_t byte = 0; byte < 256; ++byte) {
      if (fallback_ids_.at(byte) == no_token && byte_ids_.at(byte) == no_token) return;
    }
    ends_word_.set();
    for (const auto& [left, right] : spec_.merges) {
      if (left.empty() || !right.starts_with(space_mark)) continue;
      constexpr std::size_t byte_token_size = 6;
      const std::string_view end = std::string_view(left).substr(left.size() - std::min(left.size(), byte_token_size));
      ends_word_.reset(static_cast<unsigned char>(left.back()));
      ends_word_.reset(static_cast<unsigned char>(byte_of_token(end).value_or(left.back())));
    }
  }

  std::size_t first_word_end(std::string_view text) const {
    if (ends_word_.none()) return text.size();
    std::size_t at = text.find(space_mark, 1);
    while (at < text.size() && !ends_word_[static_cast<unsigned char>(text[at - 1])]) {
      at = text.find(space_mark, at + 1);
    }
    return at;
  }

  /// False if the vocabulary lacks a token for one of the bytes.
  bool add_fallback(std::string_view symbol, TextSpan span, const auto& add) const {
    const std::string bytes = spec_.is_over_bytes ? bytes_to_unicode(symbol) : std::string(symbol);
    const auto id_for = [&](char byte) { return fallback_ids_[static_cast<unsigned char>(byte)]; };
    if (std::ranges::count(bytes, no_token, id_for) > 0) return false;
    for (const char byte : bytes) add(id_for(byte), span);
    return true;
  }

  /// Calls `add` with the id and the span of each token that merging starts from.
  void for_each_symbol(std::string_view word, Encoding& encoding, const auto& add) const {
    // As in `tokenizers`, the unknown token waits for the next known symbol, so bytes may overtake it.
    std::optional<TokenId> waiting;
    TextSpan waiting_span;
    const auto add_waiting = [&] {
      if (waiting) add(*waiting, waiting_span);
      waiting.reset();
    };
    const auto take = [&](std::string_view symbol) {
      const TextSpan span = span_within(word, symbol);
      const TokenId id =
          symbol.size() == 1 ? byte_ids_[static_cast<unsigned char>(symbol[0])] : id_in(spec_.vocabulary, symbol);
      if (id != no_token) {
        add_waiting();
        add(id, span);
      } else if (!add_fallback(symbol, span, add)) {
        if (!spec_.fuses_unknown) add_waiting();
        if (!spec_.unknown) encoding.leave_out(symbol);
        waiting_span = {waiting ? waiting_span.begin : span.begin, span.end};
        waiting = spec_.unknown;
      }
    };
    if (spec_.is_over_bytes) {
      for (const char& byte : word) take({&byte, 1});
    } else {
      for_each_character(word, [&](const Character& character) { take(character.bytes); });
    }
    add_waiting();
  }

  WordTokens tokens_of(std::string_view word, Encoding& encoding) const {
    WordTokens tokens;
    const auto add = [&](TokenId id, TextSpan span) {
      tokens.ids.push_back(id);
      if (encoding.keeps_spans) tokens.spans.push_back(span);
    };
    if (spec_.prefers_whole_words) {
      const TokenId whole = id_in(spec_.vocabulary, spec_.is_over_bytes ? bytes_to_unicode(word) : std::string(word));
      if (whole != no_token) {
        add(whole, {0, word.size()});
        return tokens;
      }
    }
    tokens.ids.reserve(word.size());
    for_each_symbol(word, encoding, add);
    merge(tokens.ids);
    join_spans(tokens);
    std::erase(tokens.ids, no_token);
    return tokens;
  }

  /// Leaves one span for each token that has come through merging.
  static void join_spans(WordTokens& tokens) {
    std::size_t kept = 0;
    for (std::size_t at = 0; at < tokens.spans.size(); ++at) {
      const TextSpan span = tokens.spans[at];
      if (tokens.ids[at] != no_token) tokens.spans[kept++] = span;
      TextSpan& joined = tokens.spans[kept - 1];
      joined = {std::min(joined.begin, span.begin), std::max(joined.end, span.end)};
    }
    tokens.spans.resize(kept);
  }

  /// Joins the best-ranked pair, leftmost first, until none is left. The right one of each becomes `no_token`. A heap
  /// keeps very long words cheap.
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
  }

  BpeSpec spec_;
  std::array<TokenId, 256> byte_ids_{};
  std::array<TokenId, 256> fallback_ids_{};
  std::bitset<256> ends_word_;  ///< The bytes that no merge joins to a space after them.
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
    if (characters <= longest_word_ && add_pieces(word, encoding)) return;
    if (encoding.keeps_spans) encoding.spans.resize(encoding.spans.size() - (encoding.ids.size() - before));
    encoding.ids.resize(before);
    encoding.add(unknown_, {0, word.size()});
  }

 private:
  /// Takes the longest known piece again and again. False if some part of the word starts none.
  bool add_pieces(std::string_view word, Encoding& encoding) const {
    std::size_t begin = 0;
    for (std::string_view prefix; begin < word.size(); prefix = prefix_) {
      std::string piece = cat(prefix, word.substr(begin, longest_piece_));
      while (piece.size() > prefix.size() && !vocabulary_.contains(piece)) piece.pop_back();
      if (piece.size() == prefix.size()) return false;
      const std::size_t end = begin + piece.size() - prefix.size();
      encoding.add(vocabulary_.at(piece), {begin, end});
      begin = end;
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

std::string token_of_byte(char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  const auto value = static_cast<unsigned char>(byte);
  return cat("<0x", digits[value / 16U], digits[value % 16U], '>');
}

std::optional<char> byte_of_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token.back() != '>') return std::nullopt;
  unsigned char value = 0;
  if (std::from_chars(&token[3], &token[5], value, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(value);
}

}  // namespace trainctl
