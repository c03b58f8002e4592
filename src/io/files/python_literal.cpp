#include "io/files/python_literal.h"

#include <utf8proc.h>

#include <array>
#include <charconv>

#include "base/text.h"

namespace trainctl {
namespace {

/// `text` starts after a backslash, and loses the escape.
std::string json_escape_of(std::string_view& text) {
  constexpr std::size_t long_digits = 8;
  if (text.empty()) return "";
  const char letter = text.front();
  text.remove_prefix(1);
  if (letter == '\'') return "'";
  if (letter == 'x') return "\\u00";
  if (letter != 'U' || text.size() < long_digits) return {'\\', letter};
  std::int32_t code = 0;
  std::from_chars(text.begin(), text.begin() + long_digits, code, 16);
  text.remove_prefix(long_digits);
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

/// `text` starts with the opening quote, and loses the string.
std::string json_string_of(std::string_view& text) {
  const char quote = text.front();
  text.remove_prefix(1);
  std::string json = "\"";
  while (!text.empty()) {
    const char next = text.front();
    text.remove_prefix(1);
    if (next == quote) return json + '"';
    if (next == '\\') {
      json += json_escape_of(text);
    } else {
      json += next == '"' ? "\\\"" : std::string(1, next);
    }
  }
  return json;
}

std::string json_of_python(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> words = {
      {{"None", "null"}, {"True", "true"}, {"False", "false"}, {"}\n {", "},{"}}};  // NumPy writes no commas.
  std::string json;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(words, [&](const auto& pair) { return text.starts_with(pair.first); });
    if (word != words.end()) {
      json += word->second;
      text.remove_prefix(word->first.size());
    } else if (text.front() == '\'' || text.front() == '"') {
      json += json_string_of(text);
    } else {
      json += text.front();
      text.remove_prefix(1);
    }
  }
  return json;
}

std::optional<OrderedJson> parse_shallow(std::string_view json) {
  constexpr int deepest = 64;  // Copying and printing recurse.
  bool is_too_deep = false;
  const auto note_depth = [&](int depth, OrderedJson::parse_event_t /*event*/, OrderedJson& /*value*/) {
    is_too_deep = is_too_deep || depth > deepest;
    return !is_too_deep;
  };
  OrderedJson value = OrderedJson::parse(json, note_depth, false);
  if (is_too_deep || !value.is_structured()) return std::nullopt;
  return value;
}

}  // namespace

std::optional<OrderedJson> parse_literal(std::string_view text) {
  if (trim(text).find_first_of("[{") != 0) return std::nullopt;
  std::optional<OrderedJson> value = parse_shallow(text);
  return value ? value : parse_shallow(json_of_python(text));
}

}  // namespace trainctl
