#pragma once

#include "data/dataset_hparams.h"
#include "data/tagged/tag_alignment.h"
#include "data/tagged/tagged_records.h"

namespace trainctl {

enum class TaggedFormat : std::uint8_t { conll, records };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<TaggedFormat> = {"conll", "records"};

struct TaggedText final : OwnData {
  static constexpr std::string_view key = "tagged_text";
  static constexpr std::string_view summary =
      "Your own text with entities: a CoNLL file, lists of tokens and tags, or texts with character spans.";

  std::optional<TaggedFormat> format;
  std::optional<std::int64_t> token_column;
  std::optional<std::int64_t> tag_column;
  TaggedFields fields;
  std::vector<std::string> tag_names;
  std::optional<LabelTokens> label_tokens;
  std::optional<std::filesystem::path> tokenizer;
  std::optional<std::int64_t> seq_len;
  std::optional<std::int64_t> stride;
  std::optional<std::string> encoding;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  DatasetPtr open(const Opening& opening) const override;

  /// `trained_names` are those that the training data gave to tags that are numbers.
  TaggedCorpus read(const fs::path& file, const std::vector<std::string>& trained_names) const;
};

/// Whether its content shows that it is of one of those kinds.
bool holds_tagged_text(const fs::path& file);

}  // namespace trainctl
