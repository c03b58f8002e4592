#include "text/chat/messages.h"

#include <algorithm>

#include "base/error.h"
#include "io/files/python_literal.h"

namespace trainctl {
namespace {

/// Null if it has none of these keys.
const OrderedJson* first_given(const OrderedJson& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const auto found = object.find(key); found != object.end() && !found->is_null()) return &*found;
  }
  return nullptr;
}

bool is_written_message(const OrderedJson& value) {
  return value.is_object() && first_given(value, {"role", "from"}) != nullptr &&
         first_given(value, {"content", "value", "tool_calls"}) != nullptr;
}

std::string standard_role(const std::string& written) {
  const std::string role = lower(trim(written));
  if (is_among(role, {"user", "human"})) return "user";
  if (is_among(role, {"assistant", "gpt", "chatgpt", "bot", "model", "ai", "function_call"})) return "assistant";
  if (is_among(role, {"system", "developer"})) return "system";
  if (is_among(role, {"tool", "function", "function_response", "observation", "ipython"})) return "tool";
  throw BadValue("its role ", in_quotes(written), " is unknown; write system, user, assistant or tool");
}

std::string text_of_content(const OrderedJson& content, bool is_tool_result) {
  if (content.is_string()) return content;
  const auto is_part = [](const OrderedJson& part) { return part.is_object() && part.contains("type"); };
  if (content.is_array() && std::ranges::all_of(content, is_part)) {
    std::string text;
    for (const OrderedJson& part : content) {
      const OrderedJson* own = first_given(part, {"text"});
      if (own == nullptr || !own->is_string()) {
        throw BadValue("has a part of the type ", compact_json(part.at("type")), "; only text can be learnt from");
      }
      text += own->get<std::string>();
    }
    return text;
  }
  if (content.is_primitive() || is_tool_result) return json_line(content);
  throw BadValue("its content is not text; write it as a string");
}

/// OpenAI's files have the arguments as JSON in a string. A template would quote that once more.
OrderedJson standard_call(OrderedJson call) {
  if (call.is_object() && !call.contains("function")) call = {{"type", "function"}, {"function", call}};
  if (!call.is_object() || !call["function"].is_object() || !call["function"].contains("name")) {
    throw BadValue(R"(a tool call has no name; write it like {"function": {"name": ..., "arguments": {...}}})");
  }
  OrderedJson& arguments = call["function"]["arguments"];
  const bool is_blank = arguments.is_string() && arguments.get_ref<const std::string&>().empty();
  if (arguments.is_null() || is_blank) arguments = OrderedJson::object();
  if (!arguments.is_string()) return call;
  std::optional<OrderedJson> parsed = parse_literal(arguments.get<std::string>());
  if (!parsed) throw BadValue("the arguments of a tool call are not valid JSON; mend them");
  arguments = std::move(*parsed);
  return call;
}

OrderedJson standard_calls(OrderedJson written) {
  if (written.is_string()) written = parse_literal(written.get<std::string>()).value_or(written);
  if (!written.is_array()) written = OrderedJson::array({written});
  for (OrderedJson& call : written) call = standard_call(call);
  return written;
}

bool is_left_unlearnt(const OrderedJson& written) {
  const OrderedJson* weight = first_given(written, {"weight", "train", "training", "loss"});
  if (weight == nullptr || *weight == 1 || *weight == true) return false;
  if (*weight == 0 || *weight == false) return true;
  throw BadValue("its weight is ", compact_json(*weight), "; write 1 to learn it, or 0 not to");
}

OrderedJson standard_message(const OrderedJson& written) {
  const OrderedJson* role = written.is_object() ? first_given(written, {"role", "from"}) : nullptr;
  if (role == nullptr || !role->is_string()) {
    throw BadValue(R"(has no role; write it like {"role": "user", "content": "Hello"})");
  }
  OrderedJson message = message_of(standard_role(*role), "");
  const OrderedJson* content = first_given(written, {"content", "value"});
  const OrderedJson* calls = first_given(written, {"tool_calls", "function_call"});
  if (*role == "function_call") calls = std::exchange(content, nullptr);
  if (calls != nullptr && calls->empty()) calls = nullptr;
  if (content == nullptr && calls == nullptr) throw BadValue("has no content; write its text, or remove it");

  if (content != nullptr) message["content"] = text_of_content(*content, has_role(message, "tool"));
  if (calls != nullptr) message["tool_calls"] = standard_calls(*calls);
  if (is_left_unlearnt(written)) message["weight"] = 0;
  for (const auto& [key, value] : written.items()) {
    const bool is_read = is_among(key, {"role", "from", "content", "value", "tool_calls", "function_call", "weight",
                                        "train", "training", "loss"});
    if (!is_read && !value.is_null()) message[key] = value;
  }
  return message;
}

}  // namespace

OrderedJson message_of(std::string_view role, std::string content) {
  return {{"role", role}, {"content", std::move(content)}};
}

bool looks_like_messages(const OrderedJson& value) {
  return is_written_message(value) ||
         (value.is_array() && !value.empty() && std::ranges::all_of(value, is_written_message));
}

OrderedJson standard_messages(const OrderedJson& written) {
  OrderedJson messages = OrderedJson::array();
  for (const OrderedJson& message : written.is_array() ? written : OrderedJson::array({written})) {
    try {
      messages.push_back(standard_message(message));
    } catch (const BadValue& error) {
      throw BadValue("message ", messages.size() + 1, ": ", error.what());
    }
  }
  return messages;
}

}  // namespace trainctl
