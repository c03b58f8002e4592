#include "text/chat/chat_renderer.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/json_values.h"
#include "text/jinja/python_strings.h"

namespace trainctl {
namespace {

bool holds_visible_text(const jinja::Value& value) {
  if (value.is(jinja::Type::dict)) return !value.entries().empty();
  if (value.is(jinja::Type::list)) return std::ranges::any_of(value.items(), holds_visible_text);
  return value.is_string() && !jinja::stripped(value.view(), jinja::Side::both).empty();
}

/// A dict of `convert(key, value)` for each member.
jinja::Value converted_members(const OrderedJson& object, const auto& convert) {
  jinja::Entries entries;
  for (const auto& [key, value] : object.get_ref<const OrderedJson::object_t&>()) {
    entries.emplace_back(jinja::Value::string(key), convert(key, value));
  }
  return jinja::Value::dict(std::move(entries));
}

jinja::Value converted_elements(const OrderedJson& array, const auto& convert) {
  jinja::Items items;
  for (const OrderedJson& element : array) items.push_back(convert(element));
  return jinja::Value::sequence(std::move(items));
}

}  // namespace

ChatRenderer::ChatRenderer(const jinja::Template& source, jinja::Variables variables, const Conversation& conversation)
    : source_(source), variables_(std::move(variables)), conversation_(conversation) {
  if (!conversation.messages.is_array() || conversation.messages.empty()) {
    throw BadValue("the conversation has no messages; give a list of at least one");
  }
  const OrderedJson& tools = conversation.tools;
  const auto is_object = [](const OrderedJson& tool) { return tool.is_object(); };
  if (!tools.is_null() && (!tools.is_array() || !std::ranges::all_of(tools, is_object))) {
    throw BadValue("its tools are not a list of objects; give each as a JSON schema");
  }
  std::size_t answers = 0;
  for (const OrderedJson& message : conversation.messages) {
    if (!message.contains("role") || !message["role"].is_string()) {
      throw BadValue("message ", messages_.size() + 1, " has no role; give it one, such as user or assistant");
    }
    const auto& role = message["role"].get_ref<const std::string&>();
    turns_.push_back(role == "assistant" ? 2 * answers++ + 1 : 2 * answers);
    is_system_.push_back(role == "system" || role == "developer");
    messages_.push_back(traced_message(message));
  }
  variables_["documents"] = jinja::Value::none();
  for (const auto& [name, value] : conversation.variables.items()) {
    if (is_among(name, {"messages", "tools", "add_generation_prompt"})) {
      throw BadValue("the chat template's variable `", name, "` is set by trainctl; leave it out");
    }
    variables_[name] = jinja::from_json(value);
  }
  variables_["tools"] = traced(tools, Field::Kind::tools);
}

jinja::Value ChatRenderer::traced(const OrderedJson& json, Field::Kind kind) {
  jinja::Value value = jinja::from_json(json, static_cast<jinja::Source>(fields_.size()));
  const bool is_empty_object = kind == Field::Kind::call_arguments && value.is_string() && value.view() == "{}";
  fields_.push_back(
      {.kind = kind, .message = messages_.size(), .has_text = holds_visible_text(value) && !is_empty_object});
  return value;
}

jinja::Value ChatRenderer::traced_message(const OrderedJson& message) {
  return converted_members(message, [&](std::string_view key, const OrderedJson& value) {
    if (key == "content") return traced_content(value);
    if (is_among(key, {"reasoning_content", "reasoning", "thinking"})) return traced(value, Field::Kind::reasoning);
    if (key != "tool_calls" || !value.is_array()) return jinja::from_json(value);
    return converted_elements(value, [&](const OrderedJson& call) { return traced_call(call); });
  });
}

jinja::Value ChatRenderer::traced_content(const OrderedJson& content) {
  if (!content.is_array()) return traced(content, Field::Kind::content);
  return converted_elements(content, [&](const OrderedJson& part) {
    if (!part.contains("type")) return traced(part, Field::Kind::content);
    return converted_members(part, [&](std::string_view key, const OrderedJson& value) {
      if (key == "thinking") return traced(value, Field::Kind::reasoning);
      return key == "text" ? traced(value, Field::Kind::content) : jinja::from_json(value);
    });
  });
}

jinja::Value ChatRenderer::traced_call(const OrderedJson& call) {
  if (!call.is_object()) return traced(call, Field::Kind::call_arguments);
  const auto traced_member = [&](std::string_view key, const OrderedJson& value) {
    if (key == "name") return traced(value, Field::Kind::call_name);
    return key == "arguments" ? traced(value, Field::Kind::call_arguments) : jinja::from_json(value);
  };
  return converted_members(call, [&](std::string_view key, const OrderedJson& value) {
    return key == "function" && value.is_object() ? converted_members(value, traced_member) : traced_member(key, value);
  });
}

RenderedChat ChatRenderer::render(std::size_t count, bool add_generation_prompt) {
  const auto end = messages_.begin() + static_cast<std::ptrdiff_t>(count);
  variables_["messages"] = jinja::Value::sequence(jinja::Items(messages_.begin(), end));
  variables_["add_generation_prompt"] = jinja::Value::boolean(add_generation_prompt);
  RenderedChat chat;
  try {
    chat.output = source_.render(variables_);
  } catch (const BadValue& error) {
    throw BadValue("the chat template stops at its ", error.what(), "; change the conversation or the template");
  }
  std::vector<bool> is_seen(fields_.size());
  for (const jinja::Origin& origin : chat.output.text.origins()) {
    const auto index = static_cast<std::size_t>(origin.source);
    const Field& field = fields_[index];
    // Templates hoist system messages, and repeat a call's name above the tool's answer.
    if (field.kind == Field::Kind::tools || is_system_[field.message]) continue;
    if (field.kind == Field::Kind::call_name && is_seen[index]) continue;
    is_seen[index] = true;
    chat.passages.push_back({.begin = origin.begin, .end = origin.end, .turn = turns_[field.message]});
  }
  return chat;
}

RenderedChat ChatRenderer::render_whole(bool add_generation_prompt) {
  RenderedChat chat = render(message_count(), add_generation_prompt);
  std::vector<bool> is_field_shown(fields_.size());
  std::vector<bool> is_message_shown(message_count() + 1);  // The tools count as one more.
  for (const jinja::Origin& origin : chat.output.text.origins()) {
    is_field_shown[static_cast<std::size_t>(origin.source)] = true;
    is_message_shown[fields_[static_cast<std::size_t>(origin.source)].message] = true;
  }
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    const auto [kind, at, has_text] = fields_[index];
    // Templates leave out the reasoning of earlier turns on purpose.
    if (!has_text || is_field_shown[index] || kind == Field::Kind::reasoning) continue;
    if (kind == Field::Kind::tools) {
      throw BadValue("the chat template leaves out the tools; remove them, or use a model whose template takes tools");
    }
    if (kind != Field::Kind::content) {
      throw BadValue("the chat template leaves out ", kind == Field::Kind::call_name ? "" : "the arguments of ",
                     "a tool call in message ", at + 1, "; write it in the form that the template takes, or remove it");
    }
    if (!is_message_shown[at] && ignores_content_of(at, chat.text(), add_generation_prompt)) {
      throw BadValue("the chat template leaves out message ", at + 1, ", whose role is ",
                     in_quotes(message(at)["role"].get<std::string>()),
                     "; write it in the form that the template takes, or remove it");
    }
    is_message_shown[at] = true;
  }
  return chat;
}

/// A template may obey a message without showing it, as SmolLM3's does the system message `/no_think`.
bool ChatRenderer::ignores_content_of(std::size_t message, std::string_view text, bool add_generation_prompt) const {
  const OrderedJson other_text = "Some other text.";
  Conversation changed = conversation_;
  OrderedJson& content = changed.messages[message]["content"];
  content = content.is_array() ? OrderedJson::array({{{"type", "text"}, {"text", other_text}}}) : other_text;
  return ChatRenderer(source_, variables_, changed).render(message_count(), add_generation_prompt).text() == text;
}

}  // namespace trainctl
