#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "io/files/digest.h"
#include "text/tokenizer/span_tracker.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

/// `tokens` are sorted, and have the text's first byte. Each further byte narrows them down.
const AddedToken* longest_at_start(std::string_view text, std::span<const AddedToken> tokens) {
  const AddedToken* longest = nullptr;
  for (std::size_t length = 1; !tokens.empty(); ++length) {
    if (tokens.front().text.size() == length) longest = &tokens.front();
    if (length == text.size()) break;
    const auto next_byte = [&](const AddedToken& token) { return std::string_view(token.text).substr(length, 1); };
    tokens = std::ranges::equal_range(tokens, text.substr(length, 1), {}, next_byte);
  }
  return longest;
}

TextPosition position_of(std::string_view part, std::string_view whole, TextPosition position_of_whole) {
  return part.data() == whole.data() ? position_of_whole : TextPosition::later;
}

bool starts_with_ids(std::span<const TokenId> ids, const TokenIds& start) {
  return ids.size() >= start.size() && std::ranges::equal(ids.first(start.size()), start);
}

/// Takes from each text's ends the tokens that the frame puts there.
void remove_frame(std::vector<TokenIds>& texts, const std::vector<TemplatePiece>& frame) {
  const TokenIds none;
  for (std::size_t at = 0; at < frame.size(); ++at) {
    if (!frame[at].text) continue;
    TokenIds& ids = texts[frame[at].text.value()];
    const TokenIds& before = at > 0 ? frame[at - 1].ids : none;
    const TokenIds& after = at + 1 < frame.size() ? frame[at + 1].ids : none;
    if (starts_with_ids(ids, before)) ids.erase(ids.begin(), ids.begin() + std::ssize(before));
    if (ids.size() >= after.size() && std::equal(after.rbegin(), after.rend(), ids.rbegin())) {
      ids.resize(ids.size() - after.size());
    }
  }
}

/// Adds an alignment for each pass to `passes`, unless that is null.
std::string normalised(const TokenizerParts& parts, std::string_view text, TextPosition position = TextPosition::start,
                       std::vector<Alignment>* passes = nullptr) {
  constexpr std::size_t most_growth = 256;  // Stages that each double the text would fill the memory.
  std::string result(text);
  for (const Normaliser& normaliser : parts.normalisers) {
    if (normaliser.is_for_start && position == TextPosition::continued) continue;
    result = normaliser.apply(result, passes == nullptr ? nullptr : &passes->emplace_back());
    if (result.size() > most_growth * (text.size() + 1)) {
      throw Error(ExitCode::bad_data, "tokenizer: its normalizers make a text over ", most_growth,
                  " times as long; use another tokenizer");
    }
  }
  return result;
}

/// Whether the normalisers remove the first character, where a pre-tokenizer would notice.
bool loses_its_start(const TokenizerParts& parts, std::string_view text) {
  return std::ranges::count(parts.pre_tokenizers, PreTokenizerStage::Scope::start, &PreTokenizerStage::scope) > 0 &&
         normalised(parts, cat(first_character(text).bytes, 'x')) == normalised(parts, "x");
}

}  // namespace

class Tokenizer::Encoder {
 public:
  /// `tracker` is null if only the ids are wanted.
  Encoder(const Tokenizer& tokenizer, Encoding& encoding, SpanTracker* tracker)
      : tokenizer_(tokenizer), parts_(tokenizer.parts_), encoding_(encoding), tracker_(tracker) {}

  void encode(std::string_view text, TextPosition position) {
    split_at_added(text, tokenizer_.raw_added_,
                   [&](std::string_view raw) { encode_raw(raw, position_of(raw, text, position)); });
  }

 private:
  void split_at_added(std::string_view text, const AddedTokens& added, const auto& sink) {
    for (std::size_t at = 0; at < text.size();) {
      const std::vector<AddedToken>& candidates = added[static_cast<unsigned char>(text[at])];
      const AddedToken* token = candidates.empty() ? nullptr : longest_at_start(text.substr(at), candidates);
      if (token == nullptr) {
        ++at;
        continue;
      }
      const std::string_view before =
          token->takes_space_before ? without_space_at_end(text.substr(0, at)) : text.substr(0, at);
      if (!before.empty()) sink(before);
      text.remove_prefix(std::exchange(at, 0) + token->text.size());
      if (token->takes_space_after) text = without_space_at_start(text);
      encoding_.ids.push_back(token->id);
      if (tracker_ != nullptr) tracker_->add_whole_word({before.end(), text.begin()});
    }
    if (!text.empty()) sink(text);
  }

  void encode_raw(std::string_view raw, TextPosition position) {
    std::vector<Alignment> passes;
    const std::string normal = normalised(parts_, raw, position, tracker_ == nullptr ? nullptr : &passes);
    if (position == TextPosition::start && loses_its_start(parts_, raw)) position = TextPosition::later;
    if (tracker_ != nullptr) tracker_->enter(raw, normal, passes);
    split_at_added(normal, tokenizer_.normalised_added_,
                   [&](std::string_view piece) { encode_piece(piece, position_of(piece, normal, position), 0); });
    if (tracker_ != nullptr) tracker_->leave();
  }

  void encode_piece(std::string_view text, TextPosition position, std::size_t stage) {
    const std::vector<PreTokenizerStage>& stages = parts_.pre_tokenizers;
    while (stage < stages.size() && !stages[stage].applies_at(position)) ++stage;
    if (stage == stages.size()) {
      encode_word(text);
    } else if (stages[stage].rewrite) {
      rewrite_piece(text, stage);
    } else {
      const auto next_stage = [&](std::string_view piece) {
        encode_piece(piece, position_of(piece, text, position), stage + 1);
      };
      stages[stage].split(text, std::cref(next_stage));
    }
  }

  void rewrite_piece(std::string_view text, std::size_t stage) {
    Alignment pass;
    const std::string piece = parts_.pre_tokenizers[stage].rewrite(text, tracker_ == nullptr ? nullptr : &pass);
    if (tracker_ != nullptr) tracker_->enter(text, piece, {&pass, 1});
    encode_piece(piece, TextPosition::later, stage + 1);
    if (tracker_ != nullptr) tracker_->leave();
  }

  void encode_word(std::string_view word) {
    parts_.model->encode(word, encoding_);
    if (tracker_ == nullptr) return;
    tracker_->add_word(word, encoding_.spans);
    encoding_.spans.clear();
  }

  const Tokenizer& tokenizer_;
  const TokenizerParts& parts_;
  Encoding& encoding_;
  SpanTracker* tracker_;
};

Tokenizer::Tokenizer(Assets files, const std::string& place)
    : files_(std::move(files)),
      parts_(read_tokenizer_parts(files_, place)),
      is_added_(parts_.texts.size()),
      is_special_(parts_.texts.size()) {
  if (parts_.texts.empty()) throw Error(ExitCode::bad_data, place, ": its vocabulary is empty; use another tokenizer");
  for (const auto& [name, bytes] : files_) fingerprint_ = xxh3(fingerprint_ + xxh3(bytes));
  for (AddedToken token : parts_.added) {
    is_added_[static_cast<std::size_t>(token.id)] = true;
    is_special_[static_cast<std::size_t>(token.id)] = token.is_special;
    if (token.is_normalised) token.text = normalised(parts_, token.text);
    if (token.text.empty()) continue;
    (token.is_normalised ? normalised_added_ : raw_added_)
        .at(static_cast<unsigned char>(token.text[0]))
        .push_back(token);
  }
  for (AddedTokens* added : {&raw_added_, &normalised_added_}) {
    for (std::vector<AddedToken>& tokens : *added) std::ranges::stable_sort(tokens, {}, &AddedToken::text);
  }
}

void Tokenizer::encode(std::string_view text, Encoding& encoding, TextPosition position) const {
  Encoder(*this, encoding, nullptr).encode(text, position);
}

TokenIds Tokenizer::encode(std::string_view text) const {
  Encoding encoding;
  encode(text, encoding);
  return std::move(encoding.ids);
}

AlignedTokens Tokenizer::encode_aligned(std::string_view text) const {
  AlignedTokens tokens;
  Encoding encoding{.keeps_spans = true};
  SpanTracker tracker(text, parts_, tokens);
  Encoder(*this, encoding, &tracker).encode(text, TextPosition::start);
  tokens.ids = std::move(encoding.ids);
  return tokens;
}

TextPosition Tokenizer::position_after(TokenId id) const {
  return is_added_.at(static_cast<std::size_t>(id)) ? TextPosition::later : TextPosition::continued;
}

FramedText Tokenizer::frame(std::vector<TokenIds> texts, std::int64_t most) const {
  const std::vector<TemplatePiece>& frame = parts_.frames.at(texts.size() - 1);
  for (const TemplatePiece& part : frame) most -= std::ssize(part.ids);
  if (most < std::ssize(texts)) {
    throw Error(ExitCode::bad_recipe,
                "the sequence length leaves no room for text beside the tokenizer's own tokens; raise it");
  }
  const auto room = static_cast<std::size_t>(most);
  if (!is_of_format_1()) remove_frame(texts, frame);
  texts.resize(2);
  FramedText framed{.is_cut = texts[0].size() + texts[1].size() > room};
  if (framed.is_cut) {
    const std::size_t longer = texts[0].size() > texts[1].size() ? 0 : 1;
    const auto truncate = [&](TokenIds& ids, std::size_t size) {
      if (ids.size() <= size) return;
      if (parts_.truncates_left && !is_of_format_1()) {
        ids.erase(ids.begin(), ids.end() - static_cast<std::ptrdiff_t>(size));
      }
      ids.resize(size);
    };
    truncate(texts[1 - longer], room / 2);
    truncate(texts[longer], room - texts[1 - longer].size());
  }
  for (const TemplatePiece& part : frame) {
    const TokenIds& ids = part.text ? texts[*part.text] : part.ids;
    framed.ids.insert(framed.ids.end(), ids.begin(), ids.end());
    framed.types.resize(framed.ids.size(), parts_.gives_token_types || is_of_format_1() ? part.type : 0);
  }
  return framed;
}

bool Tokenizer::drop_repeated_opening(TokenIds& ids, std::size_t begin) const {
  const TokenIds start = opening();
  if (start.empty() || is_of_format_1() || !starts_with_ids(std::span(ids).subspan(begin + start.size()), start)) {
    return false;
  }
  const auto first = ids.begin() + static_cast<std::ptrdiff_t>(begin);
  ids.erase(first, first + std::ssize(start));
  return true;
}

TokenIds Tokenizer::opening() const {
  TokenIds ids;
  for (const TemplatePiece& part : parts_.frames[0]) {
    if (part.text) break;
    ids.insert(ids.end(), part.ids.begin(), part.ids.end());
  }
  return ids;
}

TokenIds Tokenizer::closing() const {
  TokenIds ids;
  for (const TemplatePiece& part : parts_.frames[0]) {
    if (part.text) ids.clear();
    ids.insert(ids.end(), part.ids.begin(), part.ids.end());
  }
  return ids;
}

}  // namespace trainctl
