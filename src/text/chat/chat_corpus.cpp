#include "text/chat/chat_corpus.h"

#include <algorithm>
#include <map>

#include "io/files/python_literal.h"
#include "io/tabular/row_source.h"
#include "text/chat/messages.h"
#include "text/corpus/corpus.h"
#include "text/corpus/pair_labels.h"

namespace trainctl {
namespace {

std::unique_ptr<RowSource> open_chat_rows(const fs::path& file, const std::optional<std::string>& encoding,
                                          std::vector<std::string> named) {
  TableFormat format{.encoding = encoding, .keeps_nested = true, .expected_names = std::move(named)};
  for (const char* usual : {"messages", "conversations", "text", "prompt", "completion", "instruction", "output",
                            "response", "question", "answer", "chosen", "rejected"}) {
    format.expected_names.emplace_back(usual);
  }
  std::unique_ptr<RowSource> rows = open_rows(file, format);
  rows->keep_spaces();
  return rows;
}

ChatFields fields_of(const RowSource& rows, const ChatCorpus& corpus) {
  const ChatFields& named = corpus.named;
  for (const auto& [key, name] : {std::pair("messages_field", named.messages),
                                  {"prompt_field", named.prompt},
                                  {"completion_field", named.completion},
                                  {"chosen_field", named.chosen},
                                  {"rejected_field", named.rejected}}) {
    if (name) column_named(rows, *name, key);
  }
  ChatFields fields = usual_chat_fields(rows.columns(), corpus.answers, named);
  const auto require = [&](bool is_there, const char* key) {
    if (is_there) return;
    throw BadKey(key, "missing, and ", rows.path(), " has no field of a usual name; name one of ",
                 few_of(rows.columns(), 8));
  };
  if (corpus.answers == Answers::preferred) {
    require(fields.chosen.has_value(), "chosen_field");
    require(fields.rejected.has_value(), "rejected_field");
  } else if (!fields.messages) {
    require(fields.prompt.has_value(), fields.completion ? "prompt_field" : "messages_field");
    require(fields.completion || corpus.answers == Answers::ignored, "completion_field");
  }
  return fields;
}

void append_messages(OrderedJson& messages, const OrderedJson& more) {
  messages.insert(messages.end(), more.begin(), more.end());
}

bool is_blank_message(const OrderedJson& message) {
  return trim(message.at("content").get_ref<const std::string&>()).empty() && !message.contains("tool_calls");
}

bool is_learnt_answer(const OrderedJson& message) {
  return has_role(message, "assistant") && !message.contains("weight");
}

/// Makes a conversation of the current row.
class ChatRowReader {
 public:
  ChatRowReader(const RowSource& rows, ChatFields fields, Answers answers)
      : rows_(rows), fields_(std::move(fields)), answers_(answers) {
    const std::string extension = content_extension(rows.path());
    has_only_text_ = extension.find("json") == std::string::npos && extension != ".parquet";
  }

  ChatRecord read() {
    is_bare_text_ = !fields_.messages;
    ChatRecord record{.place = rows_.place()};
    OrderedJson& messages = record.conversation.messages;
    if (answers_ == Answers::preferred) {
      read_preference(record);
    } else if (fields_.messages) {
      messages = in_field(*fields_.messages, [&] { return standard_messages(structure(*fields_.messages)); });
    } else {
      messages = prompt();
    }
    add_system_message(messages);
    if (fields_.completion) {
      record.first_learnt_message = messages.size();
      append_messages(messages, turns(*fields_.completion, "assistant"));
    }
    if (!is_blank(fields_.tools)) {
      OrderedJson tools = in_field(*fields_.tools, [&] { return structure(*fields_.tools); });
      if (!tools.empty()) record.conversation.tools = tools.is_array() ? tools : OrderedJson::array({tools});
    }
    if (!is_blank(fields_.variables)) {
      record.conversation.variables = in_field(*fields_.variables, [&] {
        OrderedJson variables = structure(*fields_.variables);
        if (!variables.is_object()) throw BadValue("is a list; write an object");
        return variables;
      });
    }
    record.is_bare_text = is_bare_text_ && record.conversation.tools.is_null();
    return record;
  }

 private:
  std::size_t column(const std::string& name) const { return rows_.find_column(name).value(); }
  bool is_nested(const std::string& name) const { return rows_.cells()[column(name)].type == TableCell::Type::nested; }
  bool is_blank(const ChatFields::Name& name) const { return !name || trim(rows_.text_at(column(*name))).empty(); }

  OrderedJson in_field(const std::string& name, const std::function<OrderedJson()>& read) const {
    try {
      return read();
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, rows_.place(), ": ", name, ": ", error.what());
    }
  }

  OrderedJson structure(const std::string& name) const {
    if (is_blank(name)) throw BadValue("is missing; add it, or remove the row");
    std::optional<OrderedJson> value = parse_literal(rows_.text_at(column(name)));
    if (!value) throw BadValue("is not a list or an object in JSON; write it so");
    return std::move(*value);
  }

  std::string text(const std::string& name) const {
    return in_field(name, [&] {
      if (is_nested(name)) throw BadValue("holds a list or an object; write it as text");
      return OrderedJson(rows_.text_at(column(name)));
    });
  }

  /// A field's messages, or its text as one message of this role. None if it is blank.
  OrderedJson turns(const std::string& name, const char* role) {
    if (is_blank(name)) return OrderedJson::array();
    const bool may_be_written_out = has_only_text_ && !is_nested(name);
    const bool holds_messages =
        may_be_written_out ? looks_like_messages(parse_literal(text(name)).value_or(OrderedJson())) : is_nested(name);
    if (!holds_messages) return OrderedJson::array({message_of(role, text(name))});
    is_bare_text_ = false;
    return in_field(name, [&] {
      const OrderedJson written = structure(name);
      const OrderedJson& first = written.is_array() && !written.empty() ? written[0] : written;
      if (written.empty() || first.contains("role") || first.contains("from")) return standard_messages(written);
      throw BadValue("holds a list or an object that is no message; write it as a string");
    });
  }

  OrderedJson history() const {
    OrderedJson messages = OrderedJson::array();
    const OrderedJson written = structure(*fields_.history);
    if (looks_like_messages(written)) return standard_messages(written);
    for (const OrderedJson& pair : written) {
      if (!pair.is_array() || pair.size() != 2 || !pair[0].is_string() || !pair[1].is_string()) {
        throw BadValue(R"(is not a list of earlier turns; write it like [["question", "answer"]])");
      }
      messages.push_back(message_of("user", pair[0]));
      messages.push_back(message_of("assistant", pair[1]));
    }
    return messages;
  }

  OrderedJson prompt() {
    OrderedJson own = turns(*fields_.prompt, "user");
    if (!is_blank(fields_.input)) {
      const std::string before = own.empty() ? "" : own.back().at("content").get<std::string>() + "\n\n";
      if (own.empty()) own.push_back(message_of("user", ""));
      own.back()["content"] = before + text(*fields_.input);
    }
    if (is_blank(fields_.history) || own.empty()) return own;
    OrderedJson messages = in_field(*fields_.history, [&] { return history(); });
    is_bare_text_ = is_bare_text_ && messages.empty();
    append_messages(messages, own);
    return messages;
  }

  void add_system_message(OrderedJson& messages) {
    if (is_blank(fields_.system) || messages.empty()) return;
    const std::string system = text(*fields_.system);
    if (!has_role(messages[0], "system")) {
      messages.insert(messages.begin(), message_of("system", system));
    } else if (trim(messages[0].at("content").get<std::string>()) != trim(system)) {
      throw Error(ExitCode::bad_data, rows_.place(), ": ", *fields_.system,
                  ": differs from the conversation's own system message; remove one of them");
    }
    is_bare_text_ = false;
  }

  void read_preference(ChatRecord& record) {
    OrderedJson& chosen = record.chosen = turns(*fields_.chosen, "assistant");
    OrderedJson& rejected = record.rejected = turns(*fields_.rejected, "assistant");
    OrderedJson& shared = record.conversation.messages;
    if (chosen.empty() || has_role(chosen[0], "assistant")) {
      if (fields_.prompt) shared = prompt();
      return;
    }
    // Each is a whole conversation, and the prompt is what they start with alike.
    while (chosen.size() > 1 && rejected.size() > 1 && chosen[0] == rejected[0]) {
      shared.push_back(chosen[0]);
      chosen.erase(0);
      rejected.erase(0);
    }
    if (rejected.empty() || (has_role(chosen[0], "assistant") && has_role(rejected[0], "assistant"))) return;
    throw Error(ExitCode::bad_data, record.place, ": ", *fields_.chosen, " and ", *fields_.rejected,
                " differ before their answers; give both the same prompt");
  }

  const RowSource& rows_;
  ChatFields fields_;
  Answers answers_;
  bool has_only_text_ = false;  ///< In such a file, messages are written into a cell as JSON.
  bool is_bare_text_ = false;
};

/// Why there is nothing to learn from it. Empty if there is something.
std::string_view reason_to_leave_out(const ChatRecord& record, const ChatFields& fields) {
  const OrderedJson& messages = record.conversation.messages;
  if (fields.chosen) {
    const auto is_blank = [](const OrderedJson& answer) { return std::ranges::all_of(answer, is_blank_message); };
    if (is_blank(record.chosen) || is_blank(record.rejected)) return "an empty answer";
    if (record.chosen == record.rejected) return "the same answer twice";
    return messages.empty() && fields.prompt ? "no prompt" : "";
  }
  if (fields.prompt && record.first_learnt_message == 0) return "no prompt";
  const auto first = messages.begin() + static_cast<std::ptrdiff_t>(record.first_learnt_message);
  if (std::none_of(first, messages.end(), is_learnt_answer)) return "no answer to learn";
  const auto is_empty_answer = [](const OrderedJson& one) { return is_learnt_answer(one) && is_blank_message(one); };
  return std::any_of(first, messages.end(), is_empty_answer) ? "an empty answer" : "";
}

/// A row whose fields are blank because it has others is no row to leave out.
void refuse_other_layout(const RowSource& rows, const ChatFields& fields, Answers answers) {
  std::vector<std::string> filled;
  for (std::size_t column = 0; column < rows.columns().size(); ++column) {
    if (!rows.cells()[column].is_empty()) filled.push_back(rows.columns()[column]);
  }
  const ChatFields own = usual_chat_fields(filled, answers);
  const std::vector<std::string> used = fields.names();
  for (const ChatFields::Name& name : {own.messages, own.prompt, own.completion}) {
    if (!own.has_answer() || !name || std::ranges::count(used, lower(*name), lower) > 0) continue;
    throw Error(ExitCode::bad_data, rows.place(), ": has the field ", *name, ", but the file is read by ",
                join(used, ", "), "; give all rows the same fields, or put them in separate files of one folder");
  }
}

void take_weights(ChatRecord& record) {
  OrderedJson& messages = record.conversation.messages;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    const bool had_weight = messages[index].erase("weight") > 0;
    if (had_weight && has_role(messages[index], "assistant")) record.unlearnt_messages.push_back(index);
  }
}

}  // namespace

std::vector<std::string> read_chats(const ChatCorpus& corpus, const std::function<bool(ChatRecord)>& sink) {
  std::vector<std::string> warnings;
  for (const fs::path& file : corpus.files) {
    const std::unique_ptr<RowSource> rows = open_chat_rows(file, corpus.encoding, corpus.named.names());
    const ChatFields fields = fields_of(*rows, corpus);
    ChatRowReader reader(*rows, fields, corpus.answers);
    std::vector<std::size_t> used;
    for (const std::string& name : fields.names()) used.push_back(rows->find_column(name).value());
    PairLabels labels(*rows, corpus.answers == Answers::one ? corpus.skips_false_labels : false, used);
    std::map<std::string_view, RowCounts> left_out;
    while (rows->next()) {
      ChatRecord record = reader.read();
      const std::string_view reason = corpus.answers == Answers::ignored ? "" : reason_to_leave_out(record, fields);
      take_weights(record);
      if (!reason.empty()) {
        if (corpus.named.names().empty() || fields.completion == "completion") {
          refuse_other_layout(*rows, fields, corpus.answers);
        }
        left_out[reason].add(*rows);
      } else if (!labels.skips(*rows) && !sink(std::move(record))) {
        return warnings;
      }
    }
    labels.report(warnings);
    for (const auto& [reason, tally] : left_out) {
      warnings.push_back(cat(tally.first_place, ": leaving out ", counted(tally.count, "record"), " with ", reason,
                             ", starting here"));
    }
  }
  return warnings;
}

std::vector<std::string> record_fields(const fs::path& file, const std::optional<std::string>& encoding) {
  return open_chat_rows(file, encoding, {})->columns();
}

}  // namespace trainctl
