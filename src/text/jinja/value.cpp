#include "text/jinja/value.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

/// It holds any int64 and any double exactly, as Python compares them.
long double exact_number(const Value& number) {
  return number.is(Type::real) ? number.as_real() : static_cast<long double>(number.as_integer());
}

bool have_equal_entries(const Entries& left, const Entries& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const auto& entry) {
           const Value* other = find_entry(right, entry.first);
           return other != nullptr && are_equal(entry.second, *other);
         });
}

}  // namespace

struct Value::Sequence {
  Items items;
  bool is_read = false;
};

Value::Value(Type type, Content content, int depth) : type_(type), depth_(depth), content_(std::move(content)) {
  if (depth > 0) check_depth(depth, deepest_nesting);
}

Value Value::undefined(const Value& name) { return name.is_string() ? Value(Type::undefined, name.content_) : Value(); }

Value Value::real(double value) {
  if (!std::isfinite(value)) throw BadValue("numbers that are not finite are not implemented");
  return {Type::real, value};
}

Value Value::string(Text text, Type type) {
  Budget::spend_bytes(sizeof(Text) + sizeof(Value));
  return {type, std::make_shared<const Text>(std::move(text))};
}

Value Value::sequence(Items items, Type type) {
  Budget::spend_steps(items.size() + 1);
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  return {type, std::make_shared<Sequence>(Sequence{std::move(items)}), depth + 1};
}

Value Value::dict(Entries entries) {
  Budget::spend_steps(entries.size() + 1);
  int depth = 0;
  for (const auto& [key, value] : entries) depth = std::max({depth, key.depth_, value.depth_});
  return {Type::dict, std::make_shared<const Entries>(std::move(entries)), depth + 1};
}

std::int64_t Value::as_integer() const {
  if (!is_integral()) refuse_as("an integer");
  return std::get<std::int64_t>(content_);
}

double Value::as_real() const {
  if (!is_number()) refuse_as("a number");
  return is(Type::real) ? std::get<double>(content_) : static_cast<double>(as_integer());
}

const Text& Value::text() const {
  if (!is_string()) refuse_as("a string");
  return *std::get<TextPtr>(content_);
}

const Items& Value::items() const {
  if (!has_items()) refuse_as("a list");
  Sequence& sequence = *std::get<std::shared_ptr<Sequence>>(content_);
  if (is(Type::generator) && std::exchange(sequence.is_read, true)) {
    throw BadValue("reading a filter's generator twice is not implemented");
  }
  return sequence.items;
}

const Entries& Value::entries() const {
  if (!is(Type::dict)) refuse_as("a dict");
  return *std::get<std::shared_ptr<const Entries>>(content_);
}

Entries& Value::attributes() const {
  if (!is(Type::name_space)) refuse_as("a namespace");
  return *std::get<Entries*>(content_);
}

std::string Value::description() const {
  switch (type_) {
    case Type::undefined: {
      const auto* name = std::get_if<TextPtr>(&content_);
      if (name == nullptr) return "an undefined value";
      return cat("the undefined `", characters_between((*name)->view(), 0, 60), '`');
    }
    case Type::none: return "none";
    case Type::boolean: return "a boolean";
    case Type::integer: return "an integer";
    case Type::real: return "a float";
    case Type::string: return "a string";
    case Type::markup: return "a string marked as safe";
    case Type::list: return "a list";
    case Type::tuple: return "a tuple";
    case Type::range: return "a range";
    case Type::view: return "a view of a dict";
    case Type::generator: return "a generator";
    case Type::dict: return "a dict";
    case Type::name_space: return "a namespace";
    case Type::loop: return "a loop";
    case Type::macro: return "a macro";
    case Type::function: return "a function";
    default: return "a method";
  }
}

void Value::refuse_as(std::string_view expected) const {
  throw BadValue("expected ", expected, ", got ", description());
}

bool is_true(const Value& value) {
  if (value.is_number()) return value.as_real() != 0;
  if (value.is_string()) return !value.view().empty();
  if (value.is_indexed() || value.is(Type::view) || value.is(Type::dict)) return length_of(value) > 0;
  if (value.is(Type::loop)) value.refuse_as("a condition");
  return !value.is(Type::undefined) && !value.is(Type::none);
}

std::size_t length_of(const Value& value) {
  if (value.is(Type::undefined)) return 0;
  if (value.is_string()) return count_characters(value.view());
  if (value.is(Type::dict)) return value.entries().size();
  if (!value.is_indexed() && !value.is(Type::view)) value.refuse_as("something with a length");
  return value.items().size();
}

Items iterate(const Value& value) {
  Items items;
  if (value.is_string()) {
    for (const std::string_view character : characters_of(value.view())) {
      items.push_back(Value::string(value.text().part(character)));
    }
  } else if (value.is(Type::dict)) {
    for (const auto& entry : value.entries()) items.push_back(entry.first);
  } else if (!value.is(Type::undefined)) {
    items = value.items();
  }
  Budget::spend_steps(items.size());
  return items;
}

Items pairs_of(const Value& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) pairs.push_back(Value::sequence({key, value}, Type::tuple));
  return pairs;
}

Value list_of_parts(const Text& text, const std::vector<std::string_view>& parts) {
  Items items;
  items.reserve(parts.size());
  for (const std::string_view part : parts) items.push_back(Value::string(text.part(part)));
  return Value::sequence(std::move(items));
}

bool are_equal(const Value& left, const Value& right) {
  Budget::spend_steps();
  if (left.is_string() && right.is_string()) {
    if (left.view().size() != right.view().size()) return false;
    Budget::spend_bytes(left.view().size());
    return left.view() == right.view();
  }
  if (left.is_number() && right.is_number()) return exact_number(left) == exact_number(right);
  if (left.type() != right.type()) return false;
  if (left.is_indexed()) return std::ranges::equal(left.items(), right.items(), are_equal);
  if (left.is(Type::dict)) return have_equal_entries(left.entries(), right.entries());
  if (left.is(Type::undefined) || left.is(Type::none)) return true;
  throw BadValue("comparing ", left.description(), " with another is not implemented");
}

bool is_less(const Value& left, const Value& right) {
  Budget::spend_steps();
  if (left.is_number() && right.is_number()) return exact_number(left) < exact_number(right);
  if (left.is_string() && right.is_string()) {
    Budget::spend_bytes(std::min(left.view().size(), right.view().size()));
    return left.view() < right.view();  // UTF-8 sorts as its code points do.
  }
  if (left.type() != right.type() || (!left.is(Type::list) && !left.is(Type::tuple))) {
    throw BadValue(left.description(), " and ", right.description(), " have no order");
  }
  const auto [in_left, in_right] = std::ranges::mismatch(left.items(), right.items(), are_equal);
  if (in_right == right.items().end()) return false;
  return in_left == left.items().end() || is_less(*in_left, *in_right);
}

void require_hashable(const Value& key) {
  Budget::spend_steps();
  if (key.is(Type::list) || key.is(Type::dict) || key.is(Type::view)) key.refuse_as("a key");
  if (key.is(Type::tuple)) std::ranges::for_each(key.items(), require_hashable);
}

const Value* find_entry(const Entries& entries, const Value& key) {
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) { return are_equal(entry.first, key); });
  return found == entries.end() ? nullptr : &found->second;
}

void set_entry(Entries& entries, const Value& key, Value value) {
  require_hashable(key);
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) { return are_equal(entry.first, key); });
  if (found == entries.end()) {
    entries.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

}  // namespace trainctl::jinja
