#include <algorithm>

#include "data/text/text.h"
#include "io/files/json_tree.h"
#include "io/files/text_stream.h"
#include "text/chat/chat_corpus.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

std::optional<TextFormat> format_of_fields(const std::vector<std::string>& fields,
                                           const std::function<bool()>& may_chat) {
  const auto has = [&](std::string_view name) { return std::ranges::count(fields, name, lower) > 0; };
  if (has("prompt") && has("completion")) return TextFormat::pairs;
  std::optional<TextFormat> of_chats;
  if (usual_chat_fields(fields, Answers::one).has_answer()) of_chats = TextFormat::conversations;
  if (has("chosen") && has("rejected")) of_chats = TextFormat::preferences;
  if (has("text") && (!of_chats || !may_chat())) return TextFormat::records;
  return of_chats;
}

/// Opening JSON as a table reads all of it, which a large corpus should not wait for at every start.
std::vector<std::string> fields_of_first_line(const fs::path& file, const std::optional<std::string>& encoding) {
  if (content_extension(file).find("json") == std::string::npos) return {};
  const std::string start = TextStream(file, encoding).next_chunk();
  std::vector<std::string> fields;
  try {
    for (const Node& value : parse_json_object(start.substr(0, start.find('\n')), file).children) {
      fields.push_back(value.key);
    }
  } catch (const Error&) {
    return {};
  }
  return fields;
}

TextFormat format_by_name(const fs::path& file) {
  if (file.extension() == ".bin") return TextFormat::tokens;
  return is_named_like_records(file) ? TextFormat::records : TextFormat::plain;
}

}  // namespace

TextFormat TextData::format_of(const std::vector<fs::path>& files, const std::function<bool()>& may_chat) const {
  if (format) return *format;
  if (token_type) return TextFormat::tokens;
  if (chosen_field || rejected_field) return TextFormat::preferences;
  if (messages_field) return TextFormat::conversations;
  if (completion_field) return TextFormat::pairs;
  if (field && !prompt_field) return TextFormat::records;
  const TextFormat first = format_by_name(files[0]);
  if (prompt_field && first != TextFormat::records) return TextFormat::pairs;
  const auto other = std::ranges::find_if(files, [&](const fs::path& file) { return format_by_name(file) != first; });
  if (other != files.end()) {
    throw BadKey("path", files[0], " and ", *other, " are of different kinds; name one, or set format");
  }
  if (first != TextFormat::records) return first;

  const auto may_use_template = [&] { return use_chat_template != false && may_chat(); };
  const auto format_with = [&](std::vector<std::string> fields) {
    if (prompt_field && !fields.empty()) fields.emplace_back("prompt");
    const std::optional<TextFormat> found = format_of_fields(fields, may_use_template);
    return prompt_field && found == TextFormat::records ? std::nullopt : found;
  };
  if (const auto seen = format_with(fields_of_first_line(files[0], encoding))) return *seen;
  const std::vector<std::string> fields = record_fields(files[0], encoding);
  if (const auto seen = format_with(fields)) return *seen;
  if (prompt_field) return TextFormat::pairs;
  if (std::ranges::count(fields, "role") > 0 && std::ranges::count(fields, "content") > 0) {
    throw Error(ExitCode::bad_data, files[0],
                R"(: has a message in each record; write a whole conversation in each, like {"messages": [...]})");
  }
  throw BadKey("field", files[0], " has no field `text`, nor `prompt` and `completion`, nor `messages`; name one of ",
               few_of(fields, 8), " here or in messages_field, or two in prompt_field and completion_field");
}

}  // namespace trainctl
