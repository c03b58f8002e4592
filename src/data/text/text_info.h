#pragma once

#include "data/dataset_hparams.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// What a data set's keys say about its tokens.
struct TextRequest {
  /// For a text that has a label, `classes` stands in until that is read.
  TargetKind targets = TargetKind::next_tokens;
  std::optional<std::int64_t> length;
  std::optional<std::filesystem::path> tokenizer;
  std::string tokenizer_key = "tokenizer_name";
  /// The characters of the text, for `chars`. Without it, that is refused.
  std::function<std::vector<std::string>()> characters;
  bool is_synthetic = false;
};

/// The tokenizer and the length: the request's, or else the trained model's, or else those that the model asks for.
/// Throws BadKey if a trained model has another tokenizer.
DataInfo text_info(const TextRequest& request, const Opening& opening);

/// For ids that come without a tokenizer.
void set_vocabulary(DataInfo& info, std::int64_t size);

inline constexpr std::string_view synthetic_tokenizer_name = "synthetic";
inline constexpr std::string_view tokenizer_help =
    "bytes, chars, a folder or a Hub id. Default: the model's, or else bytes.";

}  // namespace trainctl
