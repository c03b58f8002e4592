#pragma once

#include "base/json_text.h"

namespace trainctl {

// Messages as `transformers` takes them: a role, a text as the content, and perhaps tool calls.

OrderedJson message_of(std::string_view role, std::string content);

/// Whether it is a message or a list of them, in OpenAI's form or in ShareGPT's.
bool looks_like_messages(const OrderedJson& value);

/// Makes a list of such messages of one or several in either form. One that is not to be learnt gets a `weight` of 0.
/// Throws BadValue with the message's number.
OrderedJson standard_messages(const OrderedJson& written);

inline bool has_role(const OrderedJson& message, const char* role) { return message.at("role") == role; }

}  // namespace trainctl
