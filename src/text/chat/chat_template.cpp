#include "text/chat/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "io/files/json_tree.h"
#include "text/chat/assistant_mask.h"
#include "text/chat/token_locator.h"

namespace trainctl {
namespace {

/// Empty if there is no such file.
nlohmann::json tokenizer_settings(const Tokenizer& tokenizer, const std::string& file) {
  const auto found = tokenizer.files().find(file);
  if (found == tokenizer.files().end()) return nlohmann::json::object();
  const nlohmann::json settings = nlohmann::json::parse(standard_json(found->second), nullptr, false);
  return settings.is_object() ? settings : nlohmann::json::object();
}

/// By name. Files take the place of all those in the config.
std::map<std::string, std::string> chat_template_sources(const Tokenizer& tokenizer) {
  std::map<std::string, std::string> sources;
  for (const auto& [file, text] : tokenizer.files()) {
    if (file == "chat_template.jinja") sources["default"] = text;
    if (file == "additional_chat_templates/tool_use.jinja") sources["tool_use"] = text;
  }
  if (!sources.empty()) return sources;
  const nlohmann::json config = tokenizer_settings(tokenizer, "tokenizer_config.json");
  const nlohmann::json& templates = member(config, "chat_template");
  if (templates.is_string()) return {{"default", templates.get<std::string>()}};
  for (const auto& [key, entry] : templates.items()) {
    const nlohmann::json name = templates.is_object() ? nlohmann::json(key) : member(entry, "name");
    const nlohmann::json& text = templates.is_object() ? entry : member(entry, "template");
    if (name.is_string() && text.is_string()) sources[name.get<std::string>()] = text.get<std::string>();
  }
  return sources;
}

/// `special_tokens_map` in `transformers`: bos_token, eos_token, and any that the model names for itself.
jinja::Variables special_token_variables(const Tokenizer& tokenizer) {
  nlohmann::json config = tokenizer_settings(tokenizer, "tokenizer_config.json");
  if (!config.contains("added_tokens_decoder")) config.update(tokenizer_settings(tokenizer, "special_tokens_map.json"));
  jinja::Variables variables;
  const auto add = [&](const std::string& name, const nlohmann::json& token) {
    const nlohmann::json& text = token.is_object() ? member(token, "content") : token;
    if (text.is_string()) variables[name] = jinja::Value::string(text.get<std::string>());
  };
  for (const auto& [name, token] : config.items()) {
    if (name.ends_with("_token")) add(name, token);
  }
  for (const char* key : {"extra_special_tokens", "model_specific_special_tokens"}) {
    if (!member(config, key).is_object()) continue;
    for (const auto& [name, token] : config.at(key).items()) add(name, token);
  }
  return variables;
}

/// Two questions with their answers. Some templates want a system message, and those of image models a list of parts.
Conversation sample_conversation(bool has_system, bool has_parts, bool has_tools) {
  Conversation sample;
  const auto add = [&](const char* role, const char* text) {
    const OrderedJson parts = OrderedJson::array({{{"type", "text"}, {"text", text}}});
    sample.messages.push_back({{"role", role}, {"content", has_parts ? parts : OrderedJson(text)}});
  };
  if (has_system) add("system", "Be brief.");
  add("user", "Who are you?");
  add("assistant", "A model.");
  add("user", "And who am I?");
  add("assistant", "A user.");
  if (has_tools) {
    sample.tools = OrderedJson::parse(R"([{"type": "function", "function": {"name": "wait", "description": "Waits.",
        "parameters": {"type": "object", "properties": {}, "required": []}}}])");
  }
  return sample;
}

}  // namespace

struct ChatTemplate::Variant {
  Variant(std::string_view text, const Tokenizer& tokenizer, bool has_tools)
      : source(text), special_tokens(special_token_variables(tokenizer)) {
    std::string first_error;
    for (const auto& [has_system, has_parts] : {std::pair(false, false), {false, true}, {true, false}}) {
      const Conversation sample = sample_conversation(has_system, has_parts, has_tools);
      try {
        ChatRenderer renderer = renderer_of(sample);
        format = read_turn_format(renderer, tokenizer);
        return;
      } catch (const BadValue& error) {
        if (first_error.empty()) first_error = error.what();
      }
    }
    format.flaw = cat("it fails on two plain questions with their answers (", first_error, ')');
  }

  ChatRenderer renderer_of(const Conversation& conversation) const { return {source, special_tokens, conversation}; }

  jinja::Template source;
  jinja::Variables special_tokens;
  TurnFormat format;
};

bool ChatTemplate::exists_in(const Tokenizer& tokenizer) { return !chat_template_sources(tokenizer).empty(); }

ChatTemplate::ChatTemplate(TokenizerPtr tokenizer, const std::string& place) : tokenizer_(std::move(tokenizer)) {
  const std::map<std::string, std::string> sources = chat_template_sources(*tokenizer_);
  if (!sources.contains("default")) {
    throw Error(ExitCode::bad_data, place, ": its tokenizer has no ", sources.empty() ? "" : "default ",
                "chat template; put one beside it as chat_template.jinja");
  }
  try {
    default_ = std::make_shared<Variant>(sources.at("default"), *tokenizer_, false);
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, place, ": its chat template, ", error.what(),
                "; rewrite that line, in a chat_template.jinja beside the tokenizer");
  }
  try {
    if (sources.contains("tool_use")) tool_use_ = std::make_shared<Variant>(sources.at("tool_use"), *tokenizer_, true);
  } catch (const BadValue& error) {
    tool_use_error_ = error.what();
  }
}

const ChatTemplate::Variant& ChatTemplate::variant_for(const Conversation& conversation) const {
  if (conversation.tools.is_null()) return *default_;
  if (!tool_use_error_.empty()) {
    throw BadValue("the chat template tool_use, ", tool_use_error_, "; rewrite that line, or remove the tools");
  }
  return tool_use_ ? *tool_use_ : *default_;
}

std::string ChatTemplate::render(const Conversation& conversation, bool add_generation_prompt) const {
  ChatRenderer renderer = variant_for(conversation).renderer_of(conversation);
  return std::string(renderer.render(renderer.message_count(), add_generation_prompt).text());
}

TokenIds ChatTemplate::prompt(const Conversation& conversation) const {
  return tokenizer_->encode(variant_for(conversation).renderer_of(conversation).render_whole(true).text());
}

LearntTokens ChatTemplate::encode(const Conversation& conversation, std::size_t first_learnt_message) const {
  const Variant& variant = variant_for(conversation);
  ChatRenderer renderer = variant.renderer_of(conversation);
  const RenderedChat whole = renderer.render_whole(false);
  const std::vector<jinja::ByteRange> answers =
      variant.source.has_generation_blocks() ? marked_answers(renderer, whole, first_learnt_message)
                                             : derived_answers(renderer, whole, variant.format, first_learnt_message);
  LearntTokens tokens{.ids = tokenizer_->encode(whole.text())};
  tokens.is_learnt.resize(tokens.ids.size());
  const TokenLocator locator(*tokenizer_, whole.text(), tokens.ids);
  for (const jinja::ByteRange& answer : answers) {
    const auto [first, last] = locator.tokens_over(answer.begin, answer.end);
    for (std::size_t index = first; index < last; ++index) tokens.is_learnt[index] = true;
  }
  return tokens;
}

std::optional<TokenId> ChatTemplate::end_of_turn() const { return default_->format.end_of_turn; }

}  // namespace trainctl
