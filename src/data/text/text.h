#pragma once

#include "data/dataset_hparams.h"

namespace trainctl {

struct Corpus;

enum class TextFormat : std::uint8_t { plain, records, pairs, tokens };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<TextFormat> = {"plain", "records", "pairs", "tokens"};

enum class TokenType : std::uint8_t { uint16, uint32 };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<TokenType> = {"uint16", "uint32"};

struct TextData final : OwnData {
  static constexpr std::string_view key = "text";
  static constexpr std::string_view summary =
      "Your own text, for a language model: plain files, JSON Lines, prompts with completions, or token ids.";

  std::optional<std::filesystem::path> tokenizer;
  std::optional<std::int64_t> seq_len;
  std::optional<TextFormat> format;
  std::optional<std::string> field;
  std::optional<std::string> prompt_field;
  std::optional<std::string> completion_field;
  std::optional<bool> skip_false_labels;
  std::optional<TokenType> token_type;
  std::optional<std::string> encoding;
  std::optional<double> mlm_probability;

  void describe(Fields& f) override;
  DatasetPtr open(const Opening& opening) const override;

  /// `format`, or what the files' names and fields suggest.
  TextFormat format_of(const std::vector<std::filesystem::path>& files) const;
  Corpus corpus_of(std::vector<std::filesystem::path> files, TextFormat known_format) const;

 private:
  DatasetPtr open_token_file(const std::filesystem::path& file, const Opening& opening) const;
};

}  // namespace trainctl
