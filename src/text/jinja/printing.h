#pragma once

#include "text/jinja/value.h"

namespace trainctl::jinja {

/// Appends Python's `str(value)`. Throws where that would show an address or a class.
void print(Text& out, const Value& value);
/// The same as a value. A string stays as it is.
Value to_string(const Value& value);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

Text json_of(const Value& value, const JsonStyle& style);

}  // namespace trainctl::jinja
