#pragma once

#include "text/chat/chat_template.h"
#include "text/jinja/template.h"

namespace trainctl {

/// Bytes of a rendered conversation that come from a message other than a system message.
struct ChatPassage {
  std::size_t begin = 0;
  std::size_t end = 0;
  /// Each of the assistant's messages is a turn, and so are all those between two of them.
  std::size_t turn = 0;
};

struct RenderedChat {
  jinja::Output output;
  std::vector<ChatPassage> passages;  ///< In the order of the text.

  std::string_view text() const { return output.text.view(); }
};

/// Renders one conversation, or its start, and traces where the text of each message ends up.
class ChatRenderer {
 public:
  /// The template and the conversation must outlive it. `variables` are the tokenizer's.
  ChatRenderer(const jinja::Template& source, jinja::Variables variables, const Conversation& conversation);

  std::size_t message_count() const { return messages_.size(); }
  const OrderedJson& message(std::size_t index) const { return conversation_.messages[index]; }
  std::size_t turn_of(std::size_t message) const { return turns_[message]; }
  bool is_assistants(std::size_t message) const { return turns_[message] % 2 == 1; }

  /// The first `count` messages.
  RenderedChat render(std::size_t count, bool add_generation_prompt);
  /// All the messages. Throws if the template leaves out one of them, a tool call or the tools.
  RenderedChat render_whole(bool add_generation_prompt);

 private:
  /// What a `jinja::Source` stands for.
  struct Field {
    enum class Kind : std::uint8_t { content, reasoning, call_name, call_arguments, tools };
    Kind kind = Kind::content;
    std::size_t message = 0;
    bool has_text = false;
  };

  jinja::Value traced(const OrderedJson& json, Field::Kind kind);
  jinja::Value traced_message(const OrderedJson& message);
  jinja::Value traced_content(const OrderedJson& content);
  jinja::Value traced_call(const OrderedJson& call);
  bool ignores_content_of(std::size_t message, std::string_view text, bool add_generation_prompt) const;

  const jinja::Template& source_;
  jinja::Variables variables_;
  const Conversation& conversation_;
  jinja::Items messages_;
  std::vector<std::size_t> turns_;  ///< Odd for the assistant's messages.
  std::vector<bool> is_system_;
  std::vector<Field> fields_;
};

}  // namespace trainctl
