#include "text/chat/chat_tokens.h"

#include <algorithm>
#include <future>

#include "base/machine.h"
#include "base/signals.h"
#include "base/terminal.h"
#include "text/corpus/token_cache.h"

namespace trainctl {
namespace {

std::size_t common_prefix(const TokenIds& first, const TokenIds& second) {
  return static_cast<std::size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
}

/// Turns a record into one row of tokens, or a preference into two. It may be used from several threads.
class ChatEncoder {
 public:
  ChatEncoder(TokenizerPtr tokenizer, bool uses_template) : tokenizer_(std::move(tokenizer)) {
    if (uses_template) template_.emplace(tokenizer_, "the chat template");
  }

  std::vector<LearntTokens> encode(const ChatRecord& record) const {
    try {
      return record.chosen.is_null() ? std::vector{conversation(record)} : preference(record);
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, record.place, ": ", error.what());
    }
  }

 private:
  LearntTokens conversation(const ChatRecord& record) const {
    LearntTokens tokens = template_->encode(record.conversation, record.first_learnt_message);
    for (const std::size_t message : record.unlearnt_messages) {
      const std::vector<bool> from_it = template_->encode(record.conversation, message).is_learnt;
      const std::vector<bool> after_it = template_->encode(record.conversation, message + 1).is_learnt;
      for (std::size_t at = 0; at < from_it.size(); ++at) {
        if (from_it[at] && !after_it[at]) tokens.is_learnt[at] = false;
      }
    }
    return tokens;
  }

  /// As in TRL, all that follows the prompt counts.
  std::vector<LearntTokens> preference(const ChatRecord& record) const {
    if (!template_ && !record.is_bare_text) {
      throw BadValue("has messages, which need a chat template; set chat_template, or write bare texts");
    }
    const bool has_prompt = !record.conversation.messages.empty();
    if (template_ && !has_prompt) {
      throw BadValue("has no prompt for the chat template; set prompt_field, or use_chat_template=false");
    }
    std::vector<LearntTokens> pair = {{answered(record, record.chosen)}, {answered(record, record.rejected)}};
    std::size_t given = common_prefix(pair[0].ids, pair[1].ids);
    if (has_prompt) {
      const TokenIds prompt = template_ ? template_->prompt(record.conversation) : opened(bare_prompt(record));
      given = std::min(given, common_prefix(prompt, pair[0].ids));
    }
    for (LearntTokens& row : pair) {
      row.is_learnt.assign(given, false);
      row.is_learnt.resize(row.ids.size(), true);
    }
    return pair;
  }

  TokenIds answered(const ChatRecord& record, const OrderedJson& answer) const {
    if (template_) {
      Conversation whole = record.conversation;
      whole.messages.insert(whole.messages.end(), answer.begin(), answer.end());
      return template_->encode(whole, record.conversation.messages.size()).ids;
    }
    TokenIds ids = opened(bare_prompt(record) + answer[0].at("content").get<std::string>());
    const std::optional<TokenId> end = tokenizer_->special().end;
    if (end && (ids.empty() || ids.back() != *end)) ids.push_back(*end);
    return ids;
  }

  static std::string bare_prompt(const ChatRecord& record) {
    const OrderedJson& messages = record.conversation.messages;
    return messages.empty() ? "" : messages[0].at("content");
  }

  TokenIds opened(const std::string& text) const {
    Encoding encoding{.ids = tokenizer_->opening()};
    tokenizer_->encode(text, encoding);
    tokenizer_->drop_repeated_opening(encoding.ids, 0);
    return std::move(encoding.ids);
  }

  TokenizerPtr tokenizer_;
  std::optional<ChatTemplate> template_;
};

void write_marked(LearntTokens row, TokenWriter& writer) {
  // What follows the last target changes no loss.
  while (!row.is_learnt.empty() && !row.is_learnt.back()) row.is_learnt.pop_back();
  row.ids.resize(row.is_learnt.size());
  for (std::size_t at = 0; at < row.ids.size(); ++at) {
    if (!row.is_learnt[at]) row.ids[at] |= given_token_mark;
  }
  const auto given = std::find(row.is_learnt.begin(), row.is_learnt.end(), true) - row.is_learnt.begin();
  writer.add_record({0, static_cast<std::int32_t>(row.ids.size()), static_cast<std::int32_t>(given)});
  writer.write(row.ids);
}

/// Encodes portions side by side, and writes them in their order.
void encode_chats(const ChatCorpus& corpus, const ChatEncoder& encoder, TokenWriter& writer) {
  constexpr std::size_t portion_size = 256;
  const auto threads = static_cast<std::size_t>(usable_cores());
  std::deque<std::future<std::vector<LearntTokens>>> running;
  std::vector<ChatRecord> waiting;
  const auto start = [&] {
    running.push_back(std::async(std::launch::async, [&encoder, records = std::exchange(waiting, {})] {
      std::vector<LearntTokens> rows;
      for (const ChatRecord& record : records) std::ranges::move(encoder.encode(record), std::back_inserter(rows));
      return rows;
    }));
  };
  const auto write_oldest = [&] {
    for (LearntTokens& row : running.front().get()) write_marked(std::move(row), writer);
    running.pop_front();
  };

  ProgressLine progress(Stream::err);
  std::int64_t count = 0;
  writer.warnings = read_chats(corpus, [&](ChatRecord record) {
    const auto& [messages, tools, variables] = record.conversation;
    writer.fingerprint.add(
        compact_json(OrderedJson::array({messages, tools, variables, record.first_learnt_message,
                                         record.unlearnt_messages, record.chosen, record.rejected})));
    waiting.push_back(std::move(record));
    ++count;
    if (waiting.size() < portion_size) return true;
    if (running.size() == threads) write_oldest();
    start();
    throw_if_stop_requested();
    if (progress.is_due()) progress.show("tokenising", 0, counted(count, "conversation"));
    return true;
  });
  start();
  while (!running.empty()) write_oldest();
}

}  // namespace

std::shared_ptr<const TokenFile> tokenise_chats(const ChatCorpus& corpus, const TokenizerPtr& tokenizer,
                                                bool uses_template) {
  constexpr int rules = 1;  // Raised whenever the same records and settings come to give other tokens.
  const ChatFields& named = corpus.named;
  std::string recipe = cat("chats ", rules, '\n', tokenizer->fingerprint(), '\n', static_cast<int>(corpus.answers),
                           uses_template ? " template " : " bare ");
  for (const auto& setting :
       {named.messages, named.prompt, named.completion, named.chosen, named.rejected, corpus.encoding}) {
    recipe += setting ? in_quotes(*setting) : "-";
  }
  if (corpus.skips_false_labels) recipe += *corpus.skips_false_labels ? "skip" : "learn";
  return cached_tokens(corpus.files, recipe, given_token_mark, [&](TokenWriter& writer) {
    encode_chats(corpus, ChatEncoder(tokenizer, uses_template), writer);
  });
}

}  // namespace trainctl
