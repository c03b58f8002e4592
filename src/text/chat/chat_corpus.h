#pragma once

#include <functional>

#include "base/files.h"
#include "text/chat/chat_fields.h"
#include "text/chat/chat_template.h"

namespace trainctl {

/// Files with a conversation in each row.
struct ChatCorpus {
  std::vector<fs::path> files;
  Answers answers = Answers::one;
  ChatFields named;  ///< Those that the recipe names.
  std::optional<std::string> encoding;
  std::optional<bool> skips_false_labels;
};

struct ChatRecord {
  std::string place;
  /// With preferences, only the prompt.
  Conversation conversation;
  std::size_t first_learnt_message = 0;
  std::vector<std::size_t> unlearnt_messages;
  /// The messages that follow the prompt, for preferences.
  OrderedJson chosen;
  OrderedJson rejected;
  /// Whether the row is bare texts, which could be joined without a template.
  bool is_bare_text = false;
};

/// Goes through the rows until `sink` returns false. It returns warnings, and throws at a broken row.
std::vector<std::string> read_chats(const ChatCorpus& corpus, const std::function<bool(ChatRecord)>& sink);

/// The top-level fields of a file of records.
std::vector<std::string> record_fields(const fs::path& file, const std::optional<std::string>& encoding);

}  // namespace trainctl
