#include "data/text/text_rows.h"

#include "base/log.h"
#include "data/split/text_keys.h"

namespace trainctl {
namespace {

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
  bool is_sequential() const override { return false; }

  DataIdentity identify() const override {
    DataIdentity identity = identify_records(*tokens_);
    identity.starts.clear();
    for (const SampleKey& key : identity.keys) identity.targets.push_back(key.parts[1]);  // The completion's.
    return identity;
  }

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

TextWindows::TextWindows(std::shared_ptr<const TokenFile> tokens, std::vector<TokenRange> ranges, DataInfo data,
                         TokenBatching settings)
    : TokenDataset(std::move(data), std::move(settings)),
      tokens_(std::move(tokens)),
      ranges_(std::move(ranges)),
      step_(length()) {
  for (const auto& [begin, end] : ranges_) offsets_.push_back(offsets_.back() + end - begin);
  if (!is_masked()) return;
  step_ = std::max<std::int64_t>(length() - std::ssize(tokenizer().opening()) - std::ssize(tokenizer().closing()), 1);
}

std::int64_t TextWindows::size() const { return std::max<std::int64_t>(tokens() - (is_masked() ? 0 : 1), 0) / step_; }

DataIdentity TextWindows::identify() const {
  return is_running_text() ? DataIdentity{.fingerprint = hex(tokens_->fingerprint())} : identify_records(*tokens_);
}

DataIdentity TextWindows::passages(std::int64_t lines) const {
  return identify_passages(*tokens_, info().text.tokenizer.get(), lines);
}

std::shared_ptr<const Dataset> TextWindows::over(std::vector<TokenRange> ranges) const {
  return std::make_shared<TextWindows>(tokens_, std::move(ranges), info(), batching());
}

TokenIds TextWindows::read(std::int64_t begin, std::int64_t count) const {
  TokenIds ids;
  auto range = static_cast<std::size_t>(std::ranges::upper_bound(offsets_, begin) - offsets_.begin() - 1);
  for (const std::int64_t end = begin + count; begin < end; begin = offsets_[++range]) {
    const std::int64_t first = ranges_.at(range).begin + begin - offsets_[range];
    const TokenIds part = tokens_->read(first, std::min(end, offsets_[range + 1]) - begin);
    ids.insert(ids.end(), part.begin(), part.end());
  }
  return ids;
}

TokenRow TextWindows::row(std::int64_t index) const {
  if (!is_masked()) return {read(index * step_, step_ + 1)};
  return {tokenizer().frame({read(index * step_, step_)}, length()).ids};
}

std::shared_ptr<const Dataset> window_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                           TokenBatching batching) {
  const std::string source = batching.source;
  const std::vector<TokenRange> all = {{0, tokens->size()}};
  const auto windows = std::make_shared<TextWindows>(std::move(tokens), all, std::move(info), std::move(batching));
  if (windows->size() > 0) return windows;
  throw Error(ExitCode::bad_data, source, ": has ", counted(windows->tokens(), "token"), ", too few for one sample of ",
              windows->info().input_shape[0], "; add text, or lower seq_len");
}

std::shared_ptr<const Dataset> completion_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                               TokenBatching batching) {
  return std::make_shared<Completions>(std::move(tokens), std::move(info), std::move(batching));
}

}  // namespace trainctl
