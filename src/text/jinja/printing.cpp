#include "text/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/unicode.h"

namespace trainctl::jinja {
namespace {

/// The shortest digits that read back the same, with an exponent outside Python's bounds.
std::string float_repr(double number) {
  const double size = std::abs(number);
  const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> buffer{};
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, format).ptr);
  if (is_plain && text.find('.') == std::string::npos) text += ".0";
  return text;
}

std::string hex_escape(char letter, char32_t code, std::size_t digits) {
  return cat('\\', letter, hex(code).substr(16 - digits));
}

bool is_printable(char32_t code) {
  if (code < 0x80) return code >= ' ' && code != 0x7f;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

/// The letter after the backslash, in the escapes that Python and JSON share. Zero for other characters.
char short_escape(char32_t code, char quote) {
  switch (code) {
    case '\n': return 'n';
    case '\r': return 'r';
    case '\t': return 't';
    case '\\': return '\\';
    default: return code == static_cast<char32_t>(quote) ? quote : '\0';
  }
}

/// `long_escape` gives the empty string for a character that stays.
void append_quoted(Text& out, const Text& text, char quote, const auto& long_escape) {
  Budget::spend_steps(text.size() / 8);
  out.append(std::string_view(&quote, 1));
  out.append_converted(text, [&](std::string_view piece) {
    std::string escaped;
    for_each_character(piece, [&](const Character& character) {
      const char letter = short_escape(character.code, quote);
      const std::string escape = letter != '\0' ? std::string{'\\', letter} : long_escape(character.code);
      escaped += escape.empty() ? character.bytes : escape;
    });
    return escaped;
  });
  out.append(std::string_view(&quote, 1));
}

void append_string_repr(Text& out, const Text& text) {
  const auto has = [&](char quote) { return text.view().find(quote) != std::string_view::npos; };
  append_quoted(out, text, has('\'') && !has('"') ? '"' : '\'', [](char32_t code) {
    if (is_printable(code)) return std::string();
    if (code < 0x100) return hex_escape('x', code, 2);
    return code < 0x10000 ? hex_escape('u', code, 4) : hex_escape('U', code, 8);
  });
}

void append_repr(Text& out, const Value& value) {
  Budget::spend_steps();
  std::string_view separator;
  switch (value.type()) {
    case Type::undefined: return out.append("Undefined");
    case Type::none: return out.append("None");
    case Type::boolean: return out.append(is_true(value) ? "True" : "False");
    case Type::integer: return out.append(std::to_string(value.as_integer()));
    case Type::real: return out.append(float_repr(value.as_real()));
    case Type::string: return append_string_repr(out, value.text());
    case Type::list:
    case Type::tuple:
      out.append(value.is(Type::list) ? "[" : "(");
      for (const Value& item : value.items()) {
        out.append(std::exchange(separator, ", "));
        append_repr(out, item);
      }
      if (value.is(Type::list)) return out.append("]");
      return out.append(value.items().size() == 1 ? ",)" : ")");
    case Type::dict:
      out.append("{");
      for (const auto& [key, item] : value.entries()) {
        out.append(std::exchange(separator, ", "));
        append_repr(out, key);
        out.append(": ");
        append_repr(out, item);
      }
      return out.append("}");
    default: throw BadValue("printing ", value.description(), " is not implemented");
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    Budget::spend_steps();
    if (value.is_string()) return write_string(value.text());
    if (value.is(Type::dict)) return write_object(value.entries());
    if (!value.is(Type::list) && !value.is(Type::tuple)) return write_scalar(value);
    write_each("[", value.items(), "]", [&](const Value& item) { write(item); });
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Type::none)) return out_.append("null");
    if (value.is(Type::boolean)) return out_.append(is_true(value) ? "true" : "false");
    if (!value.is_number()) value.refuse_as("something that JSON can hold");
    append_repr(out_, value);
  }

  void write_string(const Text& text) {
    append_quoted(out_, text, '"', [&](char32_t code) -> std::string {
      if (code >= ' ' && (code < 0x7f || !style_.ensure_ascii)) return "";
      if (code == '\b') return "\\b";
      if (code == '\f') return "\\f";
      if (code < 0x10000) return hex_escape('u', code, 4);
      const char32_t offset = code - 0x10000;
      return hex_escape('u', 0xd800 + (offset >> 10U), 4) + hex_escape('u', 0xdc00 + (offset & 0x3ffU), 4);
    });
  }

  void write_object(Entries entries) {
    if (style_.sort_keys) std::ranges::stable_sort(entries, is_less, &Entries::value_type::first);
    write_each("{", entries, "}", [&](const auto& entry) {
      if (entry.first.is_string()) {
        write_string(entry.first.text());
      } else {
        out_.append("\"");
        write_scalar(entry.first);
        out_.append("\"");
      }
      out_.append(style_.key_separator);
      write(entry.second);
    });
  }

  void write_each(std::string_view open, const auto& elements, std::string_view close, const auto& write_one) {
    out_.append(open);
    std::string_view separator;
    ++level_;
    for (const auto& element : elements) {
      out_.append(std::exchange(separator, style_.item_separator));
      start_line();
      write_one(element);
    }
    --level_;
    if (!elements.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    Budget::spend_steps(level_);
    for (std::size_t level = 0; level < level_; ++level) out_.append(*style_.indent);
  }

  Text& out_;
  const JsonStyle& style_;
  std::size_t level_ = 0;
};

}  // namespace

void print(Text& out, const Value& value) {
  if (value.is_string()) {
    out.append(value.text());
  } else if (!value.is(Type::undefined)) {
    append_repr(out, value);
  }
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  Text text;
  print(text, value);
  return Value::string(std::move(text));
}

Text json_of(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(text, style).write(value);
  return text;
}

}  // namespace trainctl::jinja
