#include "data/text/text_feed.h"

#include "data/text/token_dataset.h"
#include "io/files/text_stream.h"
#include "text/chat/chat_template.h"
#include "text/chat/messages.h"

namespace trainctl {
namespace {

class ReadyRows final : public TokenDataset {
 public:
  ReadyRows(std::vector<TokenRow> rows, DataInfo info, TokenBatching batching)
      : TokenDataset(std::move(info), std::move(batching)), rows_(std::move(rows)) {}
  std::int64_t size() const override { return std::ssize(rows_); }
  DataIdentity identify() const override { throw std::logic_error("rows to predict from are never split or scored"); }

 private:
  TokenRow row(std::int64_t index) const override { return rows_[static_cast<std::size_t>(index)]; }

  std::vector<TokenRow> rows_;
};

class LineFeed final : public Feed {
 public:
  LineFeed(const fs::path& input, const DataInfo& info, const FeedSettings& settings)
      : input_(input), info_(info), stream_(input, settings.encoding), pads_to_longest_(settings.pads_to_longest) {
    if (info.text.is_chat == true) template_.emplace(info.text.tokenizer, "the chat template");
  }

  std::string id_column() const override { return ""; }

  DatasetPtr next(std::vector<std::string>& ids) override {
    ids.clear();
    if (!stream_.extend()) return nullptr;
    std::vector<TokenRow> rows;
    while (!stream_.window().empty()) {
      const std::string_view line = stream_.window().substr(0, stream_.window().find('\n'));
      rows.push_back(row_of(line, cat(input_, ':', ++lines_)));
      stream_.consume(line.size() + 1);
    }
    return std::make_shared<ReadyRows>(std::move(rows), info_, TokenBatching{input_, pads_to_longest_});
  }

 private:
  TokenIds question_tokens(std::string_view line, const std::string& place) const {
    try {
      return template_->prompt({OrderedJson::array({message_of("user", std::string(line))})});
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, place, ": ", error.what());
    }
  }

  /// A label of 0 marks the one position that a language model is to score.
  TokenRow row_of(std::string_view line, const std::string& place) const {
    const Tokenizer& tokenizer = *info_.text.tokenizer;
    const std::int64_t length = info_.input_shape[0];
    if (info_.target.kind == TargetKind::next_tokens) {
      TokenRow row{template_ ? question_tokens(line, place) : prompt_tokens(tokenizer, line, place)};
      row.ids.erase(row.ids.begin(), row.ids.end() - std::min(std::ssize(row.ids), length));
      row.labels.assign(row.ids.size(), ignored_target);
      row.labels.push_back(0);
      return row;
    }
    TokenRow row{tokenizer.frame({tokenizer.encode(line)}, length).ids};
    if (!info_.target.has_tokens()) return row;
    const TokenId mask = tokenizer.special().mask.value();
    const auto first = std::ranges::find(row.ids, mask);
    if (first == row.ids.end()) {
      throw Error(ExitCode::bad_data, place, ": has no ", tokenizer.bytes_of(mask), " in its first ", length,
                  " tokens; write one for the word to predict");
    }
    row.labels.assign(static_cast<std::size_t>(first - row.ids.begin()), ignored_target);
    row.labels.push_back(0);
    return row;
  }

  fs::path input_;
  const DataInfo& info_;
  TextStream stream_;
  bool pads_to_longest_;
  std::optional<ChatTemplate> template_;
  std::int64_t lines_ = 0;
};

}  // namespace

std::unique_ptr<Feed> open_lines(const fs::path& input, const DataInfo& info, const FeedSettings& settings) {
  return std::make_unique<LineFeed>(input, info, settings);
}

}  // namespace trainctl
