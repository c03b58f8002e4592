#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "draft/draft.h"

namespace trainctl {

/// What a draft knows of texts without a tokenizer.
class TextSurvey {
 public:
  /// What goes through the model as one.
  void add(std::string_view text);

  double tokens() const { return tokens_; }
  /// A power of two from 128 to 512 that holds nearly all texts.
  std::int64_t fitting_length() const;
  /// In doubt it is not, since a multilingual model reads English too.
  bool is_english() const;

 private:
  std::vector<std::int64_t> lengths_;
  double tokens_ = 0;
  std::int64_t words_ = 0;
  std::int64_t english_words_ = 0;
  std::int64_t texts_with_other_letters_ = 0;
};

enum class TextJob : std::uint8_t { classification, entities, embedding, reranking };

/// Gives a draft that knows its samples a pretrained encoder and its training. That is the largest which suits the
/// texts' language and is done in minutes on this machine, or else the smallest.
void draft_fine_tuning(Draft& draft, TextJob job, const TextSurvey& texts);

}  // namespace trainctl
