// A word is cut into the pieces whose scores have the largest sum, found by the Viterbi algorithm (Kudo 2018, "Subword
// Regularization"). A character that is no piece counts as unknown, at a score below all others.

#include "text/tokenizer/unigram_model.h"

#include <algorithm>
#include <span>

#include "text/unicode.h"

namespace trainctl {
namespace {

class UnigramModel final : public WordModel {
 public:
  UnigramModel(std::vector<UnigramPiece> pieces, std::optional<TokenId> unknown, bool has_byte_fallback)
      : pieces_(std::move(pieces)), unknown_(unknown), has_byte_fallback_(has_byte_fallback) {
    constexpr double unknown_penalty = 10;  // SentencePiece's.
    if (!pieces_.empty()) unknown_score_ = std::ranges::min(pieces_, {}, &UnigramPiece::score).score - unknown_penalty;
    // Of two equal pieces, the later counts.
    std::ranges::reverse(pieces_);
    std::ranges::stable_sort(pieces_, {}, &UnigramPiece::text);
  }

  void encode(std::string_view word, Encoding& encoding) const override {
    encoding.add_word(word, 0, [&] { return tokens_of(word, encoding); });
  }

 private:
  /// The last piece on the best path to a position.
  struct Step {
    double score = 0;
    std::size_t length = 0;
    bool is_unknown = false;
    TokenId id = 0;
  };

  /// Shortest first. Each further byte narrows the sorted pieces down.
  void for_each_piece_at_start(std::string_view text, const auto& action) const {
    std::span<const UnigramPiece> candidates = pieces_;
    for (std::size_t at = 0; at < text.size() && !candidates.empty(); ++at) {
      const auto byte_of = [&](const UnigramPiece& piece) { return std::string_view(piece.text).substr(at, 1); };
      candidates = std::ranges::equal_range(candidates, text.substr(at, 1), {}, byte_of);
      if (!candidates.empty() && candidates.front().text.size() == at + 1) action(candidates.front());
    }
  }

  std::optional<TokenId> id_of(std::string_view text) const {
    const auto found = std::ranges::lower_bound(pieces_, text, std::less<>(), &UnigramPiece::text);
    return found != pieces_.end() && found->text == text ? std::optional(found->id) : std::nullopt;
  }

  std::vector<Step> best_steps(std::string_view word) const {
    std::vector<Step> best(word.size() + 1);
    for_each_character(word, [&](const Character& character) {
      const auto start = static_cast<std::size_t>(character.bytes.begin() - word.begin());
      const auto offer = [&](Step step) {
        step.score += best[start].score;
        Step& other = best[start + step.length];
        if (other.length == 0 || step.score > other.score) other = step;
      };
      bool is_known = false;
      for_each_piece_at_start(word.substr(start), [&](const UnigramPiece& piece) {
        offer({.score = piece.score, .length = piece.text.size(), .is_unknown = piece.id == unknown_, .id = piece.id});
        is_known = is_known || piece.text.size() == character.bytes.size();
      });
      if (!is_known) offer({.score = unknown_score_, .length = character.bytes.size(), .is_unknown = true});
    });
    return best;
  }

  /// For a run of unknown characters. As in `tokenizers`, each of these tokens has the span of the whole run.
  TokenIds fallback_for(std::string_view text, Encoding& encoding) const {
    if (const std::optional<TokenId> whole = id_of(text)) return {*whole};
    TokenIds ids;
    for (const char byte : has_byte_fallback_ ? text : "") {
      if (const std::optional<TokenId> id = id_of(token_of_byte(byte))) ids.push_back(*id);
    }
    if (ids.size() == text.size()) return ids;
    if (unknown_) return {*unknown_};
    for_each_character(text, [&](const Character& character) { encoding.leave_out(character.bytes); });
    return {};
  }

  WordTokens tokens_of(std::string_view word, Encoding& encoding) const {
    const std::vector<Step> best = best_steps(word);
    TokenIds ids;
    std::vector<TextSpan> spans;
    for (std::size_t end = word.size(); end > 0;) {
      std::size_t start = end - best[end].length;
      if (best[end].is_unknown) {
        while (best[start].is_unknown) start -= best[start].length;
        const TokenIds fallback = fallback_for(word.substr(start, end - start), encoding);
        ids.insert(ids.end(), fallback.rbegin(), fallback.rend());
      } else {
        ids.push_back(best[end].id);
      }
      if (encoding.keeps_spans) spans.resize(ids.size(), {start, end});
      end = start;
    }
    std::ranges::reverse(ids);
    std::ranges::reverse(spans);
    return {std::move(ids), std::move(spans)};
  }

  std::vector<UnigramPiece> pieces_;  ///< Sorted by text.
  std::optional<TokenId> unknown_;
  bool has_byte_fallback_;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<WordModel> make_unigram_model(std::vector<UnigramPiece> pieces, std::optional<TokenId> unknown,
                                              bool has_byte_fallback) {
  return std::make_unique<UnigramModel>(std::move(pieces), unknown, has_byte_fallback);
}

}  // namespace trainctl
