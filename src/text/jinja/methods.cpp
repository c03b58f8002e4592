// The methods of Python's strings, dicts and lists.

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

template <Side Where>
Value strip_method(const Value& string, Arguments& arguments) {
  const std::optional<Value> characters = arguments.take_unless_none();
  const std::string_view kept =
      characters ? stripped(string.view(), Where, characters->view()) : stripped(string.view(), Where);
  return Value::string(string.text().part(kept));
}

template <Side From>
Value split_method(const Value& string, Arguments& arguments) {
  const std::optional<Value> separator = arguments.take_unless_none("sep");
  const std::int64_t most = arguments.take_or("maxsplit", Value::integer(-1)).as_integer();
  if (separator) return list_of_parts(string.text(), split_at(string.view(), separator->view(), most, From));
  if (From == Side::right && most >= 0) throw BadValue("`rsplit` with a count but no separator is not implemented");
  return list_of_parts(string.text(), split_at_spaces(string.view(), most));
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  Budget::spend_steps();
  Budget::spend_bytes(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side Where>
Value affix_method(const Value& string, Arguments& arguments) {
  const Value affixes = arguments.take();
  const auto fits = [&](const Value& affix) { return has_affix(string.view(), affix.view(), Where); };
  return Value::boolean(affixes.is(Type::tuple) ? std::ranges::any_of(affixes.items(), fits) : fits(affixes));
}

template <Side Where>
Value remove_affix_method(const Value& string, Arguments& arguments) {
  const Value affix = arguments.take();
  if (!has_affix(string.view(), affix.view(), Where)) return string;
  const std::size_t size = affix.view().size();
  const std::string_view kept = string.view().substr(Where == Side::left ? size : 0, string.view().size() - size);
  return Value::string(string.text().part(kept));
}

template <Side From>
Value find_method(const Value& string, Arguments& arguments) {
  const Value part = arguments.take();
  const std::size_t at = (From == Side::left ? find_first : find_last)(string.view(), part.view());
  if (at == std::string_view::npos) return Value::integer(-1);
  return Value::integer(static_cast<std::int64_t>(count_characters(string.view().substr(0, at))));
}

template <LetterCase Case>
Value case_method(const Value& string, Arguments& /*arguments*/) {
  return Value::string(in_case(string.text(), Case));
}

Value count_method(const Value& string, Arguments& arguments) {
  return Value::integer(std::ssize(split_at(string.view(), arguments.take().view(), -1, Side::left)) - 1);
}

Value replace_method(const Value& string, Arguments& arguments) {
  const Value old = arguments.take();
  const Value replacement = arguments.take();
  const std::int64_t most = arguments.take_or("", Value::integer(-1)).as_integer();
  return Value::string(replaced(string.text(), old.view(), replacement.text(), most));
}

Value join_method(const Value& separator, Arguments& arguments) {
  Text text;
  bool is_first = true;
  for (const Value& item : iterate(arguments.take())) {
    if (!std::exchange(is_first, false)) text.append(separator.text());
    text.append(item.text());
  }
  return Value::string(std::move(text));
}

Value get_method(const Value& dict, Arguments& arguments) {
  const Value key = arguments.take();
  const Value otherwise = arguments.take_or("", Value::none());
  require_hashable(key);
  const Value* found = find_entry(dict.entries(), key);
  return found == nullptr ? otherwise : *found;
}

Value values_method(const Value& dict, Arguments& /*arguments*/) {
  Items values;
  for (const auto& entry : dict.entries()) values.push_back(entry.second);
  return Value::sequence(std::move(values), Type::view);
}

Value index_method(const Value& list, Arguments& arguments) {
  const Value wanted = arguments.take();
  const auto found = std::ranges::find_if(list.items(), [&](const Value& item) { return are_equal(item, wanted); });
  if (found == list.items().end()) throw BadValue("`index` does not find its argument in the list");
  return Value::integer(found - list.items().begin());
}

const Builtins& methods_of(const Value& object) {
  static const Builtins of_strings = {
      {"capitalize", case_method<LetterCase::capitalized>},
      {"count", count_method},
      {"endswith", affix_method<Side::right>},
      {"find", find_method<Side::left>},
      {"join", join_method},
      {"lower", case_method<LetterCase::lower>},
      {"lstrip", strip_method<Side::left>},
      {"removeprefix", remove_affix_method<Side::left>},
      {"removesuffix", remove_affix_method<Side::right>},
      {"replace", replace_method},
      {"rfind", find_method<Side::right>},
      {"rsplit", split_method<Side::right>},
      {"rstrip", strip_method<Side::right>},
      {"split", split_method<Side::left>},
      {"splitlines",
       [](const Value& text, Arguments&) { return list_of_parts(text.text(), split_lines(text.view())); }},
      {"startswith", affix_method<Side::left>},
      {"strip", strip_method<Side::both>},
      {"title", case_method<LetterCase::title_method>},
      {"upper", case_method<LetterCase::upper>},
  };
  static const Builtins of_dicts = {
      {"get", get_method},
      {"items", [](const Value& dict, Arguments&) { return Value::sequence(pairs_of(dict), Type::view); }},
      {"keys", [](const Value& dict, Arguments&) { return Value::sequence(iterate(dict), Type::view); }},
      {"values", values_method},
  };
  static const Builtins of_lists = {{"index", index_method}};
  static const Builtins of_others;
  if (object.is(Type::string)) return of_strings;
  if (object.is(Type::dict)) return of_dicts;
  return object.is_indexed() ? of_lists : of_others;
}

}  // namespace

Builtin method_named(const Value& object, std::string_view name) {
  const Builtins& methods = methods_of(object);
  const auto found = methods.find(name);
  if (found == methods.end()) throw BadValue(object.description(), " has no method `", name, "` here");
  return found->second;
}

}  // namespace trainctl::jinja
