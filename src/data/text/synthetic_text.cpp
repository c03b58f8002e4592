#include "data/text/synthetic_text.h"

#include <ATen/ops/empty.h>

#include "base/text.h"

namespace trainctl {
namespace {

class SyntheticText final : public TokenDataset {
 public:
  SyntheticText(DataInfo info, TokenBatching batching, std::int64_t size, std::int64_t unique_samples, RandomKey key)
      : TokenDataset(std::move(info), std::move(batching)), size_(size), unique_samples_(unique_samples), key_(key) {
    for (TokenId id = 0; id < tokenizer().size(); ++id) {
      if (!tokenizer().is_special(id)) ordinary_ids_.push_back(id);
    }
  }

  std::int64_t size() const override { return size_; }
  DataIdentity identify() const override {
    return {.fingerprint = hex(key_.with(size_).with(unique_samples_).bits(0)), .is_synthetic = true};
  }
  std::int64_t label(std::int64_t index) const override {
    return key_.below(index % unique_samples_, std::max<std::int64_t>(info().target.num_classes, 1));
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = TokenDataset::gather(indices, augmentation);
    if (info().target.has_tokens()) return batch;
    if (info().target.has_classes()) {
      batch.targets = at::empty({std::ssize(indices)}, at::kLong);
      std::ranges::transform(indices, batch.targets.data_ptr<std::int64_t>(),
                             [&](std::int64_t index) { return label(index); });
    } else {
      batch.targets = at::empty({std::ssize(indices), 1}, at::kFloat);
      std::ranges::transform(indices, batch.targets.data_ptr<float>(),
                             [&](std::int64_t index) { return key_.uniform(index % unique_samples_); });
    }
    return batch;
  }

 private:
  TokenRow row(std::int64_t index) const override {
    const RandomKey key = key_.with(index % unique_samples_);
    TokenIds ids;
    while (std::ssize(ids) < length()) {
      ids.push_back(ordinary_ids_.at(static_cast<std::size_t>(key.below(std::ssize(ids), std::ssize(ordinary_ids_)))));
    }
    return {tokenizer().frame({ids}, length()).ids};
  }

  std::int64_t size_;
  std::int64_t unique_samples_;
  RandomKey key_;
  TokenIds ordinary_ids_;
};

}  // namespace

std::shared_ptr<const Dataset> make_synthetic_text(DataInfo info, TokenBatching batching, std::int64_t size,
                                                   std::int64_t unique_samples, std::string_view split) {
  return std::make_shared<SyntheticText>(std::move(info), std::move(batching), size, unique_samples,
                                         RandomKey().with(split));
}

}  // namespace trainctl
