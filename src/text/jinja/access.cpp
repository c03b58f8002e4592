#include "text/jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/loop.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

bool is_string_method(std::string_view name) {
  return is_among(name,
                  {"capitalize", "casefold",     "center",       "count",   "encode",     "endswith",   "expandtabs",
                   "find",       "format",       "format_map",   "index",   "isalnum",    "isalpha",    "isascii",
                   "isdecimal",  "isdigit",      "isidentifier", "islower", "isnumeric",  "isspace",    "isprintable",
                   "istitle",    "isupper",      "join",         "ljust",   "lower",      "lstrip",     "maketrans",
                   "partition",  "removeprefix", "removesuffix", "replace", "rfind",      "rindex",     "rjust",
                   "rpartition", "rsplit",       "rstrip",       "split",   "splitlines", "startswith", "strip",
                   "swapcase",   "title",        "translate",    "upper",   "zfill"});
}

/// Attributes that Python has and that no template needs. To call them undefined would be wrong.
bool is_other_attribute(const Value& object, std::string_view name) {
  if (name.starts_with("__") || object.is(Type::macro) || object.is(Type::function)) return true;
  if (object.is_number()) {
    return is_among(name, {"as_integer_ratio", "bit_count", "bit_length", "conjugate", "denominator", "from_bytes",
                           "fromhex", "hex", "imag", "is_integer", "numerator", "real", "to_bytes"});
  }
  switch (object.type()) {
    case Type::markup: return is_among(name, {"escape", "striptags", "unescape"});
    case Type::range: return is_among(name, {"start", "step", "stop"});
    case Type::view: return is_among(name, {"isdisjoint", "mapping"});
    case Type::generator: return is_among(name, {"close", "send", "throw"}) || name.starts_with("gi_");
    default: return false;
  }
}

/// Empty if Python's `getattr` would fail. The sandbox makes private names, and methods that change a value, undefined.
std::optional<Value> python_attribute(const Value& object, const Value& name) {
  const std::string_view key = name.view();
  if (is_other_attribute(object, key)) {
    throw BadValue("the attribute `", characters_between(key, 0, 60), "` of ", object.description(),
                   " is not implemented");
  }
  if (object.is(Type::dict)) {
    if (is_among(key, {"copy", "fromkeys", "get", "items", "keys", "values"})) return Value::method();
    if (is_among(key, {"clear", "pop", "popitem", "setdefault", "update"})) return Value::undefined(name);
  }
  if (object.is(Type::loop)) return object.as_loop().attribute(name);
  if (object.is(Type::name_space) && !key.starts_with('_')) {
    if (const Value* found = find_entry(object.attributes(), name)) return *found;
  }
  if (object.is_string() && is_string_method(key)) return Value::method();
  if (object.is_indexed() && (key == "count" || key == "index")) return Value::method();
  if (object.is(Type::list) && key == "copy") return Value::method();
  return std::nullopt;
}

std::optional<Value> python_item(const Value& object, const Value& key) {
  if (object.is(Type::dict)) {
    const Value* found = find_entry(object.entries(), key);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_integral() || (!object.is_indexed() && !object.is_string())) return std::nullopt;
  const auto length = static_cast<std::int64_t>(length_of(object));
  const std::int64_t index = key.as_integer();
  if (index < -length || index >= length) return std::nullopt;
  const auto at = static_cast<std::size_t>(index < 0 ? index + length : index);
  if (object.is_indexed()) return object.items()[at];
  return Value::string(object.text().part(characters_between(object.view(), at, at + 1)), object.type());
}

void require_defined(const Value& object) {
  if (object.is(Type::undefined)) throw BadValue("cannot look into ", object.description());
}

/// Where a slice starts or stops, by the rules of Python's `slice.indices`.
std::int64_t slice_bound(const Value& bound, std::int64_t length, bool is_backwards, bool is_start) {
  const std::int64_t lowest = is_backwards ? -1 : 0;
  const std::int64_t highest = lowest + length;
  if (bound.is(Type::none)) return is_start == is_backwards ? highest : lowest;
  const std::int64_t index = bound.as_integer();
  return std::clamp(index < 0 ? index + length : index, lowest, highest);
}

}  // namespace

Value attribute_of(const Value& object, const Value& name) {
  require_defined(object);
  std::optional<Value> found = python_attribute(object, name);
  if (!found) found = python_item(object, name);
  return found ? *std::move(found) : Value::undefined(name);
}

Value item_of(const Value& object, const Value& key) {
  require_defined(object);
  std::optional<Value> found = python_item(object, key);
  if (!found && key.is_string()) found = python_attribute(object, key);
  return found ? *std::move(found) : Value::undefined(key);
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexed() && !object.is_string()) object.refuse_as("a string or a list to slice");
  const auto length = static_cast<std::int64_t>(length_of(object));
  const std::int64_t stride = step.is(Type::none) ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) throw BadValue("a slice's step is zero");
  const std::int64_t begin = slice_bound(start, length, stride < 0, true);
  const std::int64_t end = slice_bound(stop, length, stride < 0, false);
  if (object.is_string() && stride == 1) {
    const auto last = static_cast<std::size_t>(std::max(begin, end));
    const std::string_view part = characters_between(object.view(), static_cast<std::size_t>(begin), last);
    return Value::string(object.text().part(part), object.type());
  }
  const auto for_each_index = [&](const auto& action) {
    for (std::int64_t at = begin; stride < 0 ? at > end : at < end; at += stride) action(static_cast<std::size_t>(at));
  };
  if (object.is_indexed()) {
    Items items;
    for_each_index([&](std::size_t at) { items.push_back(object.items()[at]); });
    return Value::sequence(std::move(items), object.type());
  }
  const std::vector<std::string_view> characters = characters_of(object.view());
  Text text;
  for_each_index([&](std::size_t at) { text.append(object.text(), characters[at]); });
  return Value::string(std::move(text), object.type());
}

}  // namespace trainctl::jinja
