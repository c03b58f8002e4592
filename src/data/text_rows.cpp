#include "data/text_rows.h"

#include "base/log.h"

namespace trainctl {
namespace {

class Windows final : public TokenDataset {
 public:
  Windows(std::shared_ptr<const TokenFile> tokens, DataInfo data, TokenBatching settings)
      : TokenDataset(std::move(data), std::move(settings)), tokens_(std::move(tokens)), step_(length()) {
    if (is_masked()) {
      step_ =
          std::max<std::int64_t>(length() - std::ssize(tokenizer().opening()) - std::ssize(tokenizer().closing()), 1);
    }
    if (size() > 0) return;
    throw Error(ExitCode::bad_data, batching().source, ": has ", counted(tokens_->size(), "token"),
                ", too few for one sample of ", length(), "; add text, or lower seq_len");
  }

  std::int64_t size() const override { return (tokens_->size() - (is_masked() ? 0 : 1)) / step_; }
  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override {
    return std::ssize(indices) * length();
  }

 private:
  bool is_masked() const { return info().text.task == TextTask::masked_token; }

  TokenRow row(std::int64_t index) const override {
    if (!is_masked()) return {tokens_->read(index * step_, step_ + 1)};
    return {tokenizer().frame({tokens_->read(index * step_, step_)}, length()).ids};
  }
  void release() const override { tokens_->release(); }

  std::shared_ptr<const TokenFile> tokens_;
  std::int64_t step_;
};

class Completions final : public TokenDataset {
 public:
  Completions(std::shared_ptr<const TokenFile> tokens, DataInfo data, TokenBatching settings)
      : TokenDataset(std::move(data), std::move(settings)), tokens_(std::move(tokens)) {
    const std::string& source = batching().source;
    std::int64_t cut = 0;
    std::int64_t lost = 0;
    for (std::int64_t index = 0; index < size(); ++index) {
      const TokenRecord record = tokens_->record(index);
      cut += record.length > length() + 1 ? 1 : 0;
      lost += record.prompt_length > length() ? 1 : 0;
    }
    if (size() == 0) {
      throw Error(ExitCode::bad_data, source, ": has no record with a completion; check how it was written");
    }
    if (lost == size()) {
      throw BadKey("seq_len", "is shorter than every prompt in ", source, ", so nothing would be learnt; raise it");
    }
    if (cut > 0) {
      log::warning(source, ": seq_len cuts ", with_commas(cut), " of ", counted(size(), "record"), " short",
                   lost > 0 ? cat(", and leaves ", with_commas(lost), " without any of the completion") : "");
    }
  }

  std::int64_t size() const override { return tokens_->records(); }

 private:
  TokenRow row(std::int64_t index) const override {
    const TokenRecord record = tokens_->record(index);
    TokenRow own{tokens_->read(record.begin, std::min<std::int64_t>(record.length, length() + 1))};
    own.labels = own.ids;
    std::fill_n(own.labels.begin(), std::min<std::int64_t>(record.prompt_length, std::ssize(own.labels)),
                ignored_target);
    return own;
  }
  void release() const override { tokens_->release(); }

  std::shared_ptr<const TokenFile> tokens_;
};

}  // namespace

std::shared_ptr<const Dataset> window_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                           TokenBatching batching) {
  return std::make_shared<Windows>(std::move(tokens), std::move(info), std::move(batching));
}

std::shared_ptr<const Dataset> completion_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                               TokenBatching batching) {
  return std::make_shared<Completions>(std::move(tokens), std::move(info), std::move(batching));
}

}  // namespace trainctl
