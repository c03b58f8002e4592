#include "data/embedding/matched_rows.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include <bit>
#include <numeric>

#include "data/table/pair_scores.h"
#include "data/table/queries.h"
#include "data/table/row_keys.h"
#include "io/files/digest.h"
#include "io/tabular/cell_values.h"

namespace trainctl {
namespace {

struct MatchedSource {
  std::shared_ptr<const TableRows> rows;
  std::shared_ptr<const TextBatcher> batcher;
  DatasetPtr corpus;
  bool is_corpus = false;
};

class MatchedRows final : public Dataset {
 public:
  /// Partners are drawn from `pool` alone, so that no held-out text is trained on.
  MatchedRows(MatchedSource source, std::span<const std::int64_t> pool)
      : source_(std::move(source)), rows_(*source_.rows), layout_(layout_of(info().target)) {
    const SentenceEncoding& sentences = info().text.sentences.value();
    const bool has_sides = layout_ == MatchLayout::pairs;
    document_prompt_ = sentences.prompt(has_sides ? "document" : sentences.default_prompt_name);
    first_prompt_ = has_sides && !source_.is_corpus ? sentences.prompt("query") : document_prompt_;
    if (layout_ != MatchLayout::classes) return;
    members_.resize(rows_.class_keys().keys.size());
    for (const std::int64_t index : pool) members_[code_of(index)].push_back(index);
  }

  std::int64_t size() const override { return rows_.size(); }
  const DataInfo& info() const override { return source_.batcher->info(); }
  DatasetPtr corpus() const override { return source_.corpus; }

  DataIdentity identify() const override {
    if (layout_ == MatchLayout::classes || source_.is_corpus) return rows_.identify();
    DataIdentity identity = layout_ == MatchLayout::pairs ? identify_by_query(rows_) : rows_.identify();
    // A pair is the same sample in either order, and with any negatives.
    identity.is_common.clear();
    for (std::int64_t index = 0; SampleKey& key : identity.keys) {
      const std::span<const std::string> own = rows_.texts(index++);
      key = key_of_texts(std::array{std::min(own[0], own[1]), std::max(own[0], own[1])});
    }
    return identity;
  }

  std::int64_t label(std::int64_t index) const override {
    return layout_ == MatchLayout::classes ? static_cast<std::int64_t>(code_of(index)) : 0;
  }

  DatasetPtr fitted_on(std::span<const std::int64_t> indices) const override {
    return layout_ == MatchLayout::classes ? std::make_shared<MatchedRows>(source_, indices) : nullptr;
  }

  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override {
    std::int64_t count = 0;
    for (const PromptedText& text : texts_of(indices, std::nullopt)) count += source_.batcher->count_tokens(text);
    return count;
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    const std::int64_t count = std::ssize(indices);
    const std::vector<PromptedText> texts = texts_of(indices, augmentation);
    Batch batch = source_.batcher->batch_of(texts, count);
    // Training takes texts that differ only in case or spacing for duplicates. To a score they are different texts.
    const auto key_of = [&](const PromptedText& own) {
      if (own.text.empty()) return std::int64_t{0};
      return std::bit_cast<std::int64_t>(augmentation ? xxh3_bits(folded(own.text)) : xxh3_bits(own.text));
    };
    const Tensor& keys = batch.side[text_keys] = at::empty({count, std::ssize(texts) / count}, at::kLong);
    std::ranges::transform(texts, keys.data_ptr<std::int64_t>(), key_of);
    if (source_.is_corpus) batch.side[corpus_mark] = at::ones({count}, at::kBool);
    if (layout_ == MatchLayout::classes) {
      const Tensor& classes = batch.side[class_keys] = at::empty({count}, at::kLong);
      std::ranges::transform(indices, classes.data_ptr<std::int64_t>(), [&](std::int64_t index) {
        return std::bit_cast<std::int64_t>(rows_.class_keys().hashes[code_of(index)]);
      });
    } else if (layout_ == MatchLayout::scores) {
      batch.side[score_mark] = at::ones({count}, at::kBool);
      std::ranges::transform(indices, batch.targets.data_ptr<float>(), [&](std::int64_t index) {
        return static_cast<float>(score_from(rows_.class_keys().keys[code_of(index)]));
      });
    }
    return batch;
  }

 private:
  std::size_t code_of(std::int64_t index) const { return static_cast<std::size_t>(rows_.target(index)); }

  /// A text that is alone in its class is its own partner, and dropout makes the two differ.
  std::int64_t partner_of(std::int64_t index, RandomKey key) const {
    const std::vector<std::int64_t>& members = members_[code_of(index)];
    if (members.size() < 2) return index;
    const std::int64_t drawn = members[static_cast<std::size_t>(key.below(0, std::ssize(members) - 1))];
    return drawn == index ? members.back() : drawn;
  }

  std::vector<PromptedText> texts_of(std::span<const std::int64_t> indices, std::optional<RandomKey> key) const {
    std::vector<PromptedText> texts;
    for (const std::int64_t index : indices) {
      const std::span<const std::string> own = rows_.texts(index);
      texts.push_back({own[0], first_prompt_});
      for (const std::string& other : own.subspan(1)) texts.push_back({other, document_prompt_});
      if (layout_ == MatchLayout::classes && key) {
        texts.push_back({rows_.texts(partner_of(index, key->with(index)))[0], document_prompt_});
      }
    }
    return texts;
  }

  MatchedSource source_;
  const TableRows& rows_;
  MatchLayout layout_;
  std::string first_prompt_;
  std::string document_prompt_;
  std::vector<std::vector<std::int64_t>> members_;  ///< Of each class.
};

DatasetPtr all_rows_of(MatchedSource source) {
  std::vector<std::int64_t> all(static_cast<std::size_t>(source.rows->size()));
  std::iota(all.begin(), all.end(), 0);
  return std::make_shared<MatchedRows>(std::move(source), all);
}

}  // namespace

DatasetPtr matched_rows(std::shared_ptr<const TableRows> rows, DataInfo info, TokenBatching batching,
                        DatasetPtr corpus) {
  return all_rows_of({.rows = std::move(rows),
                      .batcher = std::make_shared<TextBatcher>(std::move(info), std::move(batching)),
                      .corpus = std::move(corpus)});
}

DatasetPtr corpus_rows(std::shared_ptr<const TableRows> rows, DataInfo info, TokenBatching batching) {
  return all_rows_of({.rows = std::move(rows),
                      .batcher = std::make_shared<TextBatcher>(std::move(info), std::move(batching)),
                      .is_corpus = true});
}

}  // namespace trainctl
