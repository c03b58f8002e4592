// Jinja's filters of one value, with the `tojson` of `transformers`.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/python_strings.h"
#include "text/unicode.h"

namespace trainctl::jinja {
namespace {

Value default_filter(const Value& subject, Arguments& arguments) {
  const Value otherwise = arguments.take_or("default_value", Value::string(""));
  const bool replaces_false = arguments.take_flag("boolean");
  return subject.is(Type::undefined) || (replaces_false && !is_true(subject)) ? otherwise : subject;
}

Value length_filter(const Value& subject, Arguments& /*arguments*/) {
  return Value::integer(static_cast<std::int64_t>(length_of(subject)));
}

Value trim_filter(const Value& subject, Arguments& arguments) {
  const Value string = to_string(subject);
  const std::optional<Value> characters = arguments.take_unless_none("chars");
  const std::string_view kept =
      characters ? stripped(string.view(), Side::both, characters->view()) : stripped(string.view(), Side::both);
  return Value::string(string.text().part(kept), string.type());
}

template <LetterCase Case>
Value case_filter(const Value& subject, Arguments& /*arguments*/) {
  const Value string = to_string(subject);
  return Value::string(in_case(string.text(), Case), Case == LetterCase::title_filter ? Type::string : string.type());
}

Value replace_filter(const Value& subject, Arguments& arguments) {
  const Value old = to_string(arguments.take("old"));
  const Value replacement = to_string(arguments.take("new"));
  const std::int64_t most = arguments.take_unless_none("count").value_or(Value::integer(-1)).as_integer();
  return Value::string(replaced(to_string(subject).text(), old.view(), replacement.text(), most));
}

Value safe_filter(const Value& subject, Arguments& /*arguments*/) {
  Text text;
  print(text, subject);
  return Value::string(std::move(text), Type::markup);
}

Value escape_filter(const Value& subject, Arguments& /*arguments*/) {
  return subject.is(Type::markup) ? subject : Value::string(html_escaped(to_string(subject).text()), Type::markup);
}

/// A string as it is, or that many spaces.
std::string indentation(const Value& width) {
  const Value margin = width.is(Type::string) ? width : apply_operator(Operator::multiply, Value::string(" "), width);
  Budget::spend_bytes(margin.view().size());
  return std::string(margin.view());
}

Value indent_filter(const Value& subject, Arguments& arguments) {
  const std::string margin = indentation(arguments.take_or("width", Value::integer(4)));
  const bool indents_first = arguments.take_flag("first");
  const bool indents_blank = arguments.take_flag("blank");
  Text text;
  text.append(subject.text());
  text.append("\n");
  Text result;
  bool is_first = true;
  for (const std::string_view line : split_lines(text.view())) {
    if (!is_first) result.append("\n");
    if (is_first ? indents_first : indents_blank || !line.empty()) result.append(margin);
    result.append(text, line);
    is_first = false;
  }
  return Value::string(std::move(result), subject.type());
}

Value tojson_filter(const Value& subject, Arguments& arguments) {
  JsonStyle style;
  style.ensure_ascii = arguments.take_flag("ensure_ascii");
  if (const std::optional<Value> indent = arguments.take_unless_none("indent")) {
    style.indent = indentation(*indent);
    style.item_separator = ",";
  }
  if (const std::optional<Value> separators = arguments.take_unless_none("separators")) {
    const Items pair = iterate(*separators);
    if (pair.size() != 2 || !pair[0].is(Type::string) || !pair[1].is(Type::string)) {
      separators->refuse_as("two separators");
    }
    Budget::spend_bytes(pair[0].view().size() + pair[1].view().size());
    style.item_separator = pair[0].view();
    style.key_separator = pair[1].view();
  }
  style.sort_keys = arguments.take_flag("sort_keys");
  return Value::string(json_of(subject, style));
}

/// Empty if Python's `float` fails on it. Throws for the forms that only Python reads.
std::optional<Value> number_in(std::string_view text) {
  Budget::spend_steps(text.size());
  text = stripped(text, Side::both, " \t\n\v\f\r");
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* end = text.end();
  std::int64_t whole = 0;
  const std::from_chars_result as_integer = std::from_chars(text.begin(), end, whole);
  if (as_integer.ptr == end && as_integer.ec == std::errc() && whole != 0) return Value::integer(whole);
  double real = 0;
  const std::from_chars_result as_real = std::from_chars(text.begin(), end, real);
  if (as_real.ptr == end && as_real.ec == std::errc()) return Value::real(real);

  bool has_digit = false;
  bool has_odd_form = as_real.ec == std::errc::result_out_of_range;
  for_each_character(text, [&](const Character& character) {
    has_digit = has_digit || is_numeric(character.code);
    has_odd_form = has_odd_form || character.code == '_' || character.code < ' ' || character.code >= 0x80;
  });
  if (has_digit && has_odd_form) throw BadValue("reading this form of number is not implemented");
  return std::nullopt;
}

std::optional<Value> as_number(const Value& subject) {
  if (subject.is(Type::undefined)) subject.refuse_as("a number");
  if (subject.is_string()) return number_in(subject.view());
  return subject.is_number() ? std::optional(subject) : std::nullopt;
}

Value int_filter(const Value& subject, Arguments& arguments) {
  Value otherwise = arguments.take_or("default", Value::integer(0));
  const std::optional<Value> number = as_number(subject);
  if (!number) return otherwise;
  if (number->is_integral()) return Value::integer(number->as_integer());
  if (std::abs(number->as_real()) >= 0x1p63) throw BadValue("integers beyond 64 bits are not implemented");
  return Value::integer(static_cast<std::int64_t>(number->as_real()));
}

Value float_filter(const Value& subject, Arguments& arguments) {
  const Value otherwise = arguments.take_or("default", Value::real(0));
  const std::optional<Value> number = as_number(subject);
  return number ? Value::real(number->as_real()) : otherwise;
}

Value abs_filter(const Value& subject, Arguments& /*arguments*/) {
  return apply_operator(Operator::multiply, subject, Value::integer(std::signbit(subject.as_real()) ? -1 : 1));
}

}  // namespace

Builtin filter_named(std::string_view name) {
  static const Builtins filters = {
      {"abs", abs_filter},
      {"capitalize", case_filter<LetterCase::capitalized>},
      {"count", length_filter},
      {"d", default_filter},
      {"default", default_filter},
      {"e", escape_filter},
      {"escape", escape_filter},
      {"float", float_filter},
      {"indent", indent_filter},
      {"int", int_filter},
      {"length", length_filter},
      {"lower", case_filter<LetterCase::lower>},
      {"replace", replace_filter},
      {"safe", safe_filter},
      {"string", [](const Value& subject, Arguments&) { return to_string(subject); }},
      {"title", case_filter<LetterCase::title_filter>},
      {"tojson", tojson_filter},
      {"trim", trim_filter},
      {"upper", case_filter<LetterCase::upper>},
  };
  for (const Builtins* table : {&filters, &sequence_filters()}) {
    if (const auto found = table->find(name); found != table->end()) return found->second;
  }
  throw BadValue("the filter `", characters_between(name, 0, 60), "` is not implemented");
}

}  // namespace trainctl::jinja
