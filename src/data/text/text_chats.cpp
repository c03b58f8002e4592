#include <algorithm>

#include "base/log.h"
#include "data/text/chat_rows.h"
#include "data/text/text.h"
#include "text/chat/chat_tokens.h"

namespace trainctl {
namespace {

/// Whether the file's writer has applied a template already. The first record stands for all.
bool has_markers_written_out(const ChatCorpus& chats, const Tokenizer& tokenizer) {
  bool has_markers = false;
  read_chats(chats, [&](const ChatRecord& record) {
    if (!record.is_bare_text || record.conversation.messages.empty()) return false;
    const TokenIds ids = tokenizer.encode(record.conversation.messages[0].at("content").get<std::string>());
    has_markers = std::ranges::any_of(ids, [&](TokenId id) { return tokenizer.is_special(id); });
    return false;
  });
  return has_markers;
}

void say_how_it_is_read(const ChatCorpus& chats, const TextInfo& text) {
  std::vector<std::string> others = record_fields(chats.files[0], chats.encoding);
  const std::vector<std::string> used = usual_chat_fields(others, chats.answers, chats.named).names();
  std::erase_if(others, [&](const std::string& name) { return std::ranges::count(used, lower(name), lower) > 0; });
  const std::string& source = text.chat_template_name.empty() ? text.tokenizer_name : text.chat_template_name;
  log::info(chats.files[0], ": ", chats.answers == Answers::preferred ? "preferences" : "conversations", " from ",
            join(used, ", "), *text.is_chat ? ", through the chat template of " + source : ", without a chat template",
            others.empty() ? "" : "; not used: " + few_of(others, 8));
}

}  // namespace

ChatCorpus TextData::chats_of(std::vector<fs::path> files, TextFormat known_format) const {
  ChatCorpus chats{.files = std::move(files),
                   .answers = known_format == TextFormat::preferences ? Answers::preferred : Answers::one,
                   .named = {messages_field, prompt_field, completion_field, chosen_field, rejected_field},
                   .encoding = encoding,
                   .skips_false_labels = skip_false_labels};
  if (known_format == TextFormat::pairs) chats.named.completion = completion_field.value_or("completion");
  return chats;
}

bool TextData::is_chat(const ChatCorpus& chats, TextFormat known_format, const TextInfo& text) const {
  const bool has_template = ChatTemplate::exists_in(*text.tokenizer);
  const bool needs_template = known_format == TextFormat::conversations;
  constexpr std::string_view bare_remedy =
      "name two fields in prompt_field and completion_field to join them as they are";
  if (needs_template && use_chat_template == false) {
    throw BadKey("use_chat_template", "conversations need a template; remove this key, or ", bare_remedy);
  }
  if (!has_template && (needs_template || use_chat_template == true)) {
    throw BadKey("chat_template", "missing, and the tokenizer ", text.tokenizer_name,
                 " has none; use an instruct model, write simple or name a Jinja file here, or ", bare_remedy);
  }
  if (needs_template || chat_template) return true;
  if (use_chat_template) return *use_chat_template;
  // A trained model goes on as it began.
  if (!has_template || (text.is_chat == false && known_format == TextFormat::pairs)) return false;
  if (!has_markers_written_out(chats, *text.tokenizer)) return true;
  log::info(chats.files[0], ": its prompts have special tokens written out, so the chat template is not applied");
  return false;
}

DatasetPtr TextData::open_chats(const ChatCorpus& chats, const DataInfo& info, const Opening& opening) const {
  const bool has_preferences = chats.answers == Answers::preferred;
  if (has_preferences && !opening.needs.is_for_text) {
    throw BadKey("", "preferences need a built-in language model; use from_pretrained, gpt2 or llama");
  }
  const auto tokens = tokenise_chats(chats, info.text.tokenizer, *info.text.is_chat);
  say_how_it_is_read(chats, info.text);
  const TokenBatching batching{located(opening), opening.needs.pads_to_longest()};
  return has_preferences ? preference_rows(tokens, info, batching) : conversation_rows(tokens, info, batching);
}

}  // namespace trainctl
