#include "inference/prompt_file.h"

#include "io/files/text_stream.h"
#include "text/chat/messages.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

std::vector<ChatRecord> prompts_in_lines(const fs::path& file) {
  std::vector<ChatRecord> prompts;
  TextStream stream(file, std::nullopt);
  for (std::int64_t number = 1; !stream.window().empty() || stream.extend(); ++number) {
    const std::string line(stream.window().substr(0, stream.window().find('\n')));
    stream.consume(line.size() + 1);
    if (trim(line).empty()) continue;
    prompts.push_back({.place = cat(file, ':', number),
                       .conversation = {OrderedJson::array({message_of("user", line)})},
                       .is_bare_text = true});
  }
  return prompts;
}

std::vector<ChatRecord> prompts_in_records(const fs::path& file, const std::optional<std::string>& field) {
  std::vector<ChatRecord> prompts;
  read_chats({.files = {file}, .answers = Answers::ignored, .named = {.prompt = field}}, [&](ChatRecord record) {
    OrderedJson& messages = record.conversation.messages;
    while (!messages.empty() && has_role(messages.back(), "assistant")) messages.erase(messages.size() - 1);
    if (messages.empty()) throw Error(ExitCode::bad_data, record.place, ": has no prompt; add one, or remove the row");
    prompts.push_back(std::move(record));
    return true;
  });
  return prompts;
}

}  // namespace

std::vector<ChatRecord> read_prompts(const fs::path& file, const std::optional<std::string>& field) {
  if (!path_exists(file)) throw Error(ExitCode::bad_data, file, ": no such file; check the path");
  if (field && !is_named_like_records(file)) {
    throw Error(ExitCode::bad_recipe, "--prompt_field: ", file, " is plain text, which has no fields; remove it");
  }
  std::vector<ChatRecord> prompts;
  try {
    prompts = is_named_like_records(file) ? prompts_in_records(file, field) : prompts_in_lines(file);
  } catch (const BadKey& error) {
    throw Error(ExitCode::bad_recipe, "--prompt_field: ", error.cause());
  }
  if (prompts.empty()) throw Error(ExitCode::bad_data, file, ": has no prompts; write one on each line");
  return prompts;
}

}  // namespace trainctl
