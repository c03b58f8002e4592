#pragma once

#include <atomic>

#include "core/dataset.h"
#include "data/dataset_hparams.h"
#include "data/text/token_dataset.h"

namespace trainctl {

// A batch for embeddings has several texts a sample: its ids are [samples, texts, positions]. The first text is the
// query. If there is a second, that matches it, and any further ones do not.

/// The objective that such data is read for.
inline constexpr std::string_view embedding_objective = "embedding";

/// Side inputs. Equal texts have equal keys, and 0 stands for a text that a sample lacks.
inline constexpr const char* text_keys = "text_keys";
inline constexpr const char* class_keys = "class_keys";  ///< For texts with a class.
inline constexpr const char* score_mark = "is_scored";   ///< Its targets are the scores of pairs.
inline constexpr const char* corpus_mark = "is_corpus";  ///< Its texts are searched among, and are no queries.

/// What says which texts belong together. It is the `layout` in the targets' notation.
enum class MatchLayout : std::uint8_t { pairs, scores, classes };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<MatchLayout> = {"pairs", "scores", "classes"};

MatchLayout layout_of(const TargetInfo& target);

struct PromptedText {
  std::string_view text;
  std::string_view prompt;
};

/// Tokenises texts as the data's SentenceEncoding says.
class TextBatcher {
 public:
  TextBatcher(DataInfo info, TokenBatching batching) : info_(std::move(info)), batching_(std::move(batching)) {}

  const DataInfo& info() const { return info_; }
  std::int64_t count_tokens(const PromptedText& text) const { return std::ssize(row_of(text).ids); }
  Batch batch_of(const std::vector<PromptedText>& texts, std::int64_t samples) const;

 private:
  TokenRow row_of(const PromptedText& text) const;
  std::int64_t prompt_length(std::string_view prompt) const;

  DataInfo info_;
  TokenBatching batching_;
  mutable std::atomic<bool> has_cut_ = false;
};

/// A sample for each text, to predict from.
DatasetPtr texts_to_embed(std::vector<std::string> texts, std::string prompt, DataInfo info, TokenBatching batching);

}  // namespace trainctl
