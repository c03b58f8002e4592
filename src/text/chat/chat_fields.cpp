#include "text/chat/chat_fields.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace trainctl {
namespace {

class ColumnFinder {
 public:
  explicit ColumnFinder(const std::vector<std::string>& columns) : columns_(columns) {}

  ChatFields::Name operator()(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      for (const std::string& column : columns_) {
        if (lower(column) == name) return column;
      }
    }
    return std::nullopt;
  }

  ChatFields::Name messages() const { return (*this)({"messages", "conversations", "conversation"}); }
  ChatFields::Name prompt() const {
    return (*this)({"prompt", "instruction", "question", "query", "problem", "user", "input"});
  }

 private:
  const std::vector<std::string>& columns_;
};

}  // namespace

std::vector<std::string> ChatFields::names() const {
  std::vector<std::string> all;
  for (const Name* name :
       {&system, &history, &messages, &prompt, &input, &completion, &chosen, &rejected, &tools, &variables}) {
    if (*name) all.push_back(**name);
  }
  return all;
}

ChatFields usual_chat_fields(const std::vector<std::string>& columns, Answers answers, ChatFields named) {
  const ColumnFinder find(columns);
  ChatFields fields = std::move(named);
  const bool has_named_prompt = fields.prompt.has_value();
  if (answers == Answers::preferred) {
    if (!fields.chosen) fields.chosen = find({"chosen"});
    if (!fields.rejected) fields.rejected = find({"rejected"});
    if (!fields.prompt) fields.prompt = find.prompt();
    if (!fields.prompt) fields.prompt = find.messages();
  } else if (!fields.messages) {
    if (!fields.prompt && !fields.completion) fields.messages = find.messages();
    if (!fields.messages && !fields.prompt) fields.prompt = find.prompt();
    if (fields.prompt && !fields.completion && answers == Answers::one) {
      fields.completion = find({"completion", "output", "response", "answer", "solution", "assistant"});
    }
  }

  const auto unless_used = [&](const ChatFields::Name& name) {
    return name && std::ranges::count(fields.names(), *name) == 0 ? name : std::nullopt;
  };
  if (fields.prompt && !has_named_prompt && lower(*fields.prompt) != "prompt") {
    fields.input = unless_used(find({"input", "context"}));
  }
  if (fields.prompt) fields.history = unless_used(find({"history"}));
  fields.system = unless_used(find({"system", "system_prompt"}));
  fields.tools = unless_used(find({"tools"}));
  fields.variables = find({"chat_template_kwargs"});
  return fields;
}

}  // namespace trainctl
