#pragma once

#include "text/tokenizer/alignment.h"
#include "text/tokenizer/tokenizer_parts.h"

namespace trainctl {

/// A model's input, with the frame that its tokenizer puts around one text or a pair.
struct FramedText {
  TokenIds ids;
  TokenIds types;
  bool is_cut = false;
};

/// A text's tokens, and where each comes from.
struct AlignedTokens {
  TokenIds ids;  ///< Those of `encode`, without a frame.
  /// The offsets of `tokenizers`, but in bytes of the original text. They lie on the borders of characters, so tokens
  /// that share a character overlap. A token that stands for nothing but trimmed spaces has an empty one.
  std::vector<TextSpan> spans;
  std::vector<std::int32_t> words;  ///< The `word_ids` of `tokenizers`: the number of the pre-tokenizer's piece.
};

/// Gives the ids that Hugging Face's `tokenizers` gives. It may be used from several threads.
class Tokenizer {
 public:
  /// Among the files of a tokenizer that first came with a checkpoint of format 1.
  static constexpr const char* format_1_mark = "tokenizer_format_1";

  /// `files` has tokenizer.json, and may have others. `place` is for errors.
  Tokenizer(Assets files, const std::string& place);

  const Assets& files() const { return files_; }
  /// Equal for tokenizers that have the same files.
  const std::string& fingerprint() const { return fingerprint_; }
  /// Runs that began in that format keep their samples as they were: special tokens are added even if the text has
  /// them, a text always loses its end, and every pair is learnt.
  bool is_of_format_1() const { return files_.contains(format_1_mark); }
  /// The config's `model_max_length`.
  std::optional<std::int64_t> max_length() const { return parts_.max_length; }
  std::int64_t size() const { return std::ssize(parts_.texts); }
  const SpecialTokens& special() const { return parts_.special; }
  bool is_special(TokenId id) const { return id < size() && is_special_[static_cast<std::size_t>(id)]; }

  /// Adds the tokens of `text`, which is UTF-8, without a frame.
  void encode(std::string_view text, Encoding& encoding, TextPosition position = TextPosition::start) const;
  TokenIds encode(std::string_view text) const;
  AlignedTokens encode_aligned(std::string_view text) const;
  /// That of a text which follows this token directly.
  TextPosition position_after(TokenId id) const;

  /// Frames one text or two. The longer is truncated until there are at most `most` tokens. What a text has of the
  /// frame already is not repeated.
  FramedText frame(std::vector<TokenIds> texts, std::int64_t most) const;

  /// Takes back `opening()` at `ids[begin]` if the text that follows it starts with the same. Returns whether it did.
  bool drop_repeated_opening(TokenIds& ids, std::size_t begin) const;

  /// The frame's tokens before and after a single text.
  TokenIds opening() const;
  TokenIds closing() const;

  /// It may be only part of a character.
  const std::string& bytes_of(TokenId id) const { return parts_.texts.at(static_cast<std::size_t>(id)); }
  /// Whether a decoded text loses its first space, because the tokenizer puts one before the first word.
  bool strips_leading_space() const { return parts_.strips_leading_space; }

 private:
  /// Added tokens by their first byte, and then sorted.
  using AddedTokens = std::array<std::vector<AddedToken>, 256>;

  /// Takes one text through the stages.
  class Encoder;

  Assets files_;
  std::string fingerprint_;
  TokenizerParts parts_;
  AddedTokens raw_added_;
  AddedTokens normalised_added_;
  std::vector<bool> is_added_;
  std::vector<bool> is_special_;
};

using TokenizerPtr = std::shared_ptr<const Tokenizer>;

}  // namespace trainctl
