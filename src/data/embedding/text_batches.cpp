#include "data/embedding/text_batches.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "nn/transformer/pooling.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

class TextsToEmbed final : public Dataset {
 public:
  TextsToEmbed(std::vector<std::string> texts, std::string prompt, DataInfo info, TokenBatching batching)
      : texts_(std::move(texts)), prompt_(std::move(prompt)), batcher_(std::move(info), std::move(batching)) {}

  std::int64_t size() const override { return std::ssize(texts_); }
  const DataInfo& info() const override { return batcher_.info(); }
  DataIdentity identify() const override { throw std::logic_error("texts to predict from are never split or scored"); }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const override {
    std::vector<PromptedText> texts;
    for (const std::int64_t index : indices) texts.push_back({texts_[static_cast<std::size_t>(index)], prompt_});
    return batcher_.batch_of(texts, std::ssize(indices));
  }

 private:
  std::vector<std::string> texts_;
  std::string prompt_;
  TextBatcher batcher_;
};

}  // namespace

MatchLayout layout_of(const TargetInfo& target) {
  const std::string name = target.noted("layout");
  if (name == "scores") return MatchLayout::scores;
  return name == "classes" ? MatchLayout::classes : MatchLayout::pairs;
}

TokenRow TextBatcher::row_of(const PromptedText& text) const {
  const Tokenizer& tokenizer = *info_.text.tokenizer;
  std::string whole = cat(text.prompt, text.text);
  if (info_.text.sentences.value().lowercases) whole = in_lower_case(whole);
  FramedText framed = tokenizer.frame({tokenizer.encode(whole)}, info_.input_shape[0]);
  if (framed.is_cut && !has_cut_.exchange(true)) {
    log::info(batching_.source, ": some texts have more than ", info_.input_shape[0], " tokens, and lose their end");
  }
  return {.ids = std::move(framed.ids), .types = std::move(framed.types)};
}

/// As sentence-transformers counts it: the prompt's tokens on their own, with those that open a text.
std::int64_t TextBatcher::prompt_length(std::string_view prompt) const {
  if (prompt.empty()) return 0;
  const TokenIds ids = row_of({.prompt = prompt}).ids;
  return std::ssize(ids) - (!ids.empty() && info_.text.tokenizer->is_special(ids.back()) ? 1 : 0);
}

Batch TextBatcher::batch_of(const std::vector<PromptedText>& texts, std::int64_t samples) const {
  std::vector<TokenRow> rows(texts.size());
  std::ranges::transform(texts, rows.begin(), [&](const PromptedText& text) { return row_of(text); });
  Batch batch = collate(rows, info_, batching_.pads_to_longest);
  if (!info_.text.sentences.value().pools_prompt) {
    const Tensor& lengths = batch.side[unpooled_lengths] = at::empty({std::ssize(texts)}, at::kLong);
    std::ranges::transform(texts, lengths.data_ptr<std::int64_t>(),
                           [&](const PromptedText& text) { return prompt_length(text.prompt); });
  }
  batch.transform([&](const Tensor& flat) { return flat.unflatten(0, {samples, -1}); });
  batch.targets = at::zeros({samples}, at::kFloat);
  return batch;
}

DatasetPtr texts_to_embed(std::vector<std::string> texts, std::string prompt, DataInfo info, TokenBatching batching) {
  return std::make_shared<TextsToEmbed>(std::move(texts), std::move(prompt), std::move(info), std::move(batching));
}

}  // namespace trainctl
