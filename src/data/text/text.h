#pragma once

#include "data/dataset_hparams.h"

namespace trainctl {

struct ChatCorpus;
struct Corpus;

enum class TextFormat : std::uint8_t { plain, records, pairs, tokens, conversations, preferences };
template <>
inline constexpr std::array<std::string_view, 6> enum_names<TextFormat> = {"plain",  "records",       "pairs",
                                                                           "tokens", "conversations", "preferences"};

enum class TokenType : std::uint8_t { uint16, uint32 };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<TokenType> = {"uint16", "uint32"};

struct TextData final : OwnData {
  static constexpr std::string_view key = "text";
  static constexpr std::string_view summary =
      "Your own text, for a language model: plain files, records, conversations, preferences, or token ids.";

  std::optional<std::filesystem::path> tokenizer;
  std::optional<std::int64_t> seq_len;
  std::optional<TextFormat> format;
  std::optional<std::string> field;
  std::optional<std::string> prompt_field;
  std::optional<std::string> completion_field;
  std::optional<std::string> messages_field;
  std::optional<std::string> chosen_field;
  std::optional<std::string> rejected_field;
  std::optional<std::filesystem::path> chat_template;
  std::optional<bool> use_chat_template;
  std::optional<bool> skip_false_labels;
  std::optional<TokenType> token_type;
  std::optional<std::string> encoding;
  std::optional<double> mlm_probability;

  void describe(Fields& f) override;
  DatasetPtr open(const Opening& opening) const override;

  /// `format`, or what the files' names and fields suggest. `may_chat` is asked only if a file holds both a text and a
  /// conversation.
  TextFormat format_of(const std::vector<std::filesystem::path>& files, const std::function<bool()>& may_chat) const;
  Corpus corpus_of(std::vector<std::filesystem::path> files, TextFormat known_format) const;
  ChatCorpus chats_of(std::vector<std::filesystem::path> files, TextFormat known_format) const;

 private:
  void refuse_idle_keys(TextFormat known_format, TargetKind targets) const;
  DataInfo info_for(const Corpus& corpus, const Opening& opening) const;
  /// Whether prompts and answers go through the template.
  bool is_chat(const ChatCorpus& chats, TextFormat known_format, const TextInfo& text) const;
  DatasetPtr open_chats(const ChatCorpus& chats, const DataInfo& info, const Opening& opening) const;
  DatasetPtr open_token_file(const std::filesystem::path& file, const Opening& opening) const;
};

}  // namespace trainctl
