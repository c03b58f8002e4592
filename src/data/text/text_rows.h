#pragma once

#include "data/text/token_dataset.h"
#include "text/corpus/token_file.h"

namespace trainctl {

struct TokenRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Text that is cut into samples of the data's length, one after another. What is left at the end is not used.
class TextWindows final : public TokenDataset {
 public:
  /// It has no samples if the text is too short. `ranges` are the parts of the file that are joined and cut.
  TextWindows(std::shared_ptr<const TokenFile> tokens, std::vector<TokenRange> ranges, DataInfo data,
              TokenBatching settings);

  std::int64_t size() const override;
  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override {
    return is_masked() ? TokenDataset::count_tokens(indices) : std::ssize(indices) * length();
  }
  /// It has a key for each record. Running text has none: see `passages`.
  DataIdentity identify() const override;

  bool is_running_text() const { return tokens_->records() == 0; }
  DataIdentity passages(std::int64_t lines) const;
  std::int64_t tokens() const { return offsets_.back(); }
  /// How many tokens the first samples take.
  std::int64_t tokens_in(std::int64_t samples) const { return samples * step_; }
  /// The same for other parts of the file.
  std::shared_ptr<const Dataset> over(std::vector<TokenRange> ranges) const;

 private:
  bool is_masked() const { return info().target.kind == TargetKind::masked_tokens; }
  TokenIds read(std::int64_t begin, std::int64_t count) const;
  TokenRow row(std::int64_t index) const override;
  void release() const override { tokens_->release(); }

  std::shared_ptr<const TokenFile> tokens_;
  std::vector<TokenRange> ranges_;
  std::vector<std::int64_t> offsets_ = {0};  ///< Of each range in the joined text, and then its length.
  std::int64_t step_;
};

/// The windows of a whole file. Throws if there is none.
std::shared_ptr<const Dataset> window_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                           TokenBatching batching);

/// A sample for each record, of which only the completion is learnt. One that is too long loses its end.
std::shared_ptr<const Dataset> completion_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                               TokenBatching batching);

}  // namespace trainctl
