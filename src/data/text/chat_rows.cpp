#include "data/text/chat_rows.h"

#include "base/log.h"
#include "data/split/prompt_groups.h"
#include "data/split/text_keys.h"
#include "text/chat/chat_tokens.h"

namespace trainctl {
namespace {

/// The records that have a target within the data's length. Those of one sample stay or go together.
class MarkedRows final : public TokenDataset {
 public:
  MarkedRows(std::shared_ptr<const TokenFile> tokens, std::int64_t rows_a_sample, DataInfo data, TokenBatching settings)
      : TokenDataset(std::move(data), std::move(settings)), tokens_(std::move(tokens)) {
    std::int64_t cut = 0;
    for (std::int64_t first = 0; first < tokens_->records(); first += rows_a_sample) {
      bool is_cut = false;
      bool has_targets = true;
      for (std::int64_t index = first; index < first + rows_a_sample; ++index) {
        const TokenRecord record = tokens_->record(index);
        is_cut = is_cut || record.length > length() + 1;
        has_targets =
            has_targets && std::max(record.prompt_length, 1) < std::min<std::int64_t>(record.length, length() + 1);
      }
      if (!has_targets || (rows_a_sample == 2 && is_cut && visible_ids(first) == visible_ids(first + 1))) continue;
      cut += is_cut ? 1 : 0;
      for (std::int64_t index = first; index < first + rows_a_sample; ++index) kept_.push_back(index);
    }
    report(tokens_->records() / rows_a_sample, size() / rows_a_sample, cut);
  }

  std::int64_t size() const override { return std::ssize(kept_); }
  bool is_sequential() const override { return false; }

  DataIdentity identify() const override {
    DataIdentity identity = row_keys();
    identity.groups = groups(1);
    return identity;
  }

  DataIdentity row_keys() const {
    const DataIdentity all = identify_records(*tokens_);
    DataIdentity identity{.fingerprint = all.fingerprint};
    for (const std::int64_t index : kept_) {
      identity.keys.push_back(all.keys[static_cast<std::size_t>(index)]);
      identity.targets.push_back(identity.keys.back().parts[1]);
    }
    return identity;
  }

  /// Of every `stride`th row.
  std::vector<std::uint64_t> groups(std::size_t stride) const {
    return groups_by_prompt(kept_.size() / stride, [&](std::size_t sample) {
      const TokenRecord record = tokens_->record(kept_[sample * stride]);
      PromptedRow own{tokens_->read(record.begin, record.length)};
      for (std::size_t at = 0; at < own.ids.size(); ++at) {
        if ((own.ids[at] & given_token_mark) != 0) own.prompt_length = at + 1;
        own.ids[at] &= ~given_token_mark;
      }
      return own;
    });
  }

 private:
  TokenIds visible_ids(std::int64_t index) const {
    const TokenRecord record = tokens_->record(index);
    return tokens_->read(record.begin, std::min<std::int64_t>(record.length, length() + 1));
  }

  void report(std::int64_t all, std::int64_t kept, std::int64_t cut) const {
    const std::string& source = batching().source;
    if (all == 0) {
      throw Error(ExitCode::bad_data, source, ": has no answer to learn; check how it was written");
    }
    if (kept == 0) {
      throw BadKey("seq_len", "is shorter than every prompt in ", source, ", so nothing would be learnt; raise it");
    }
    const std::string of_all = " of " + counted(all, "conversation");
    if (cut > 0) log::warning(source, ": seq_len ", length(), " cuts ", with_commas(cut), of_all, " short");
    if (kept == all) return;
    log::warning(source, ": leaving out ", with_commas(all - kept), of_all, ", with nothing to learn within seq_len ",
                 length());
  }

  TokenRow row(std::int64_t index) const override {
    TokenRow own{visible_ids(kept_[static_cast<std::size_t>(index)])};
    for (TokenId& id : own.ids) {
      own.labels.push_back((id & given_token_mark) != 0 ? TokenId{ignored_target} : id);
      id &= ~given_token_mark;
    }
    return own;
  }
  void release() const override { tokens_->release(); }

  std::shared_ptr<const TokenFile> tokens_;
  std::vector<std::int64_t> kept_;
};

class PreferencePairs final : public Dataset {
 public:
  PreferencePairs(std::shared_ptr<const TokenFile> tokens, DataInfo data, TokenBatching settings)
      : rows_(std::move(tokens), 2, std::move(data), std::move(settings)) {}

  std::int64_t size() const override { return rows_.size() / 2; }
  const DataInfo& info() const override { return rows_.info(); }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }

  DataIdentity identify() const override {
    const DataIdentity rows = rows_.row_keys();
    DataIdentity identity{.fingerprint = rows.fingerprint, .groups = rows_.groups(2)};
    for (std::size_t row = 0; row < rows.keys.size(); row += 2) {
      // Neither order of the two answers may be scored once the other is trained on.
      const std::uint64_t answers = rows.keys[row].inputs + rows.keys[row + 1].inputs;
      identity.keys.push_back(key_of_halves(rows.keys[row].parts[0], answers));
      identity.targets.push_back(rows.targets[row]);
    }
    return identity;
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = rows_.gather(rows_of(indices), augmentation);
    batch.transform([&](const Tensor& rows) { return rows.unflatten(0, {std::ssize(indices), 2}); });
    return batch;
  }

  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override {
    return rows_.count_tokens(rows_of(indices));
  }

 private:
  static std::vector<std::int64_t> rows_of(std::span<const std::int64_t> indices) {
    std::vector<std::int64_t> rows;
    for (const std::int64_t index : indices) rows.insert(rows.end(), {2 * index, (2 * index) + 1});
    return rows;
  }

  MarkedRows rows_;
};

}  // namespace

std::shared_ptr<const Dataset> conversation_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                                 TokenBatching batching) {
  return std::make_shared<MarkedRows>(std::move(tokens), 1, std::move(info), std::move(batching));
}

std::shared_ptr<const Dataset> preference_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                               TokenBatching batching) {
  info.target.objective = preference_objective;
  return std::make_shared<PreferencePairs>(std::move(tokens), std::move(info), std::move(batching));
}

}  // namespace trainctl
