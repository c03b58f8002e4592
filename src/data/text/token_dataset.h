#pragma once

#include "core/dataset.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// One sample of text. All but `ids` may be empty.
struct TokenRow {
  /// For the next token, one more than the data's length may be given, to be the last target.
  TokenIds ids;
  TokenIds labels;  ///< What to predict at each position, in place of `ids`.
  TokenIds types;
  std::vector<bool> is_padding;
};

struct TokenBatching {
  std::string source;  ///< For errors.
  /// Whether the model takes any length. Otherwise every sample is padded to the data's.
  bool pads_to_longest = false;
  /// For masked tokens. With 0, the rows bring their own masks and labels.
  double mask_probability = 0;
  /// Decides the masks outside training.
  RandomKey key;
};

/// Pads rows into a batch, with the targets that each token has.
Batch collate(const std::vector<TokenRow>& rows, const DataInfo& info, bool pads_to_longest);

/// Pads, masks and shifts rows of tokens into batches.
class TokenDataset : public Dataset {
 public:
  TokenDataset(DataInfo info, TokenBatching batching) : info_(std::move(info)), batching_(std::move(batching)) {}

  const DataInfo& info() const final { return info_; }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override;
  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override;
  SampleOrder shuffled(std::int64_t count, RandomKey key) const override;
  bool is_sequential() const override { return true; }

 protected:
  virtual TokenRow row(std::int64_t index) const = 0;
  /// Called after each batch, to let go of the memory that reading took.
  virtual void release() const {}

  std::int64_t length() const { return info_.input_shape[0]; }
  const Tokenizer& tokenizer() const { return *info_.text.tokenizer; }
  const TokenBatching& batching() const { return batching_; }

 private:
  void mask(TokenRow& row, RandomKey key) const;
  void require_known_ids(const TokenRow& row) const;

  DataInfo info_;
  TokenBatching batching_;
};

/// The tokens that a language model is given to continue `text`. There is at least one.
TokenIds prompt_tokens(const Tokenizer& tokenizer, std::string_view text, const std::string& place);

}  // namespace trainctl
