// Jinja's filters that go through a sequence. Those that are lazy there do all their work at once here.

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

/// The argument `attribute`, such as `function.name` or `content.0`. Without one, it gives the item itself.
class AttributePath {
 public:
  explicit AttributePath(const std::optional<Value>& attribute) {
    if (!attribute || attribute->is(Type::none)) return;
    if (!attribute->is_string()) {
      keys_.push_back(*attribute);
      return;
    }
    for (const std::string_view part : split_at(attribute->view(), ".", -1, Side::left)) {
      std::uint32_t index = 0;
      const std::from_chars_result read = std::from_chars(part.data(), part.data() + part.size(), index);
      const bool is_index = read.ec == std::errc() && read.ptr == part.data() + part.size();
      keys_.push_back(is_index ? Value::integer(index) : Value::string(part));
    }
  }

  Value follow(Value item, const std::optional<Value>& otherwise = {}) const {
    Budget::spend_steps(keys_.size() + 1);
    for (const Value& key : keys_) {
      // These can change before a lazy filter would reach them.
      if (item.is(Type::name_space) || item.is(Type::loop)) item.refuse_as("a dict or a list as a filter's item");
      item = item_of(item, key);
      if (otherwise && item.is(Type::undefined)) item = *otherwise;
    }
    return item;
  }

 private:
  Items keys_;
};

Value sort_key(const Value& value, bool is_case_sensitive) {
  return value.is_string() && !is_case_sensitive ? Value::string(in_case(value.text(), LetterCase::lower)) : value;
}

Value sorted_by(const Items& items, bool is_reversed, const auto& key_of) {
  Entries keyed;
  for (const Value& item : items) keyed.emplace_back(key_of(item), item);
  std::ranges::stable_sort(keyed, [&](const auto& left, const auto& right) {
    return is_reversed ? is_less(right.first, left.first) : is_less(left.first, right.first);
  });
  Items sorted;
  for (auto& entry : keyed) sorted.push_back(std::move(entry.second));
  return Value::sequence(std::move(sorted));
}

Value sort_filter(const Value& subject, Arguments& arguments) {
  const bool is_reversed = arguments.take_flag("reverse");
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  const std::optional<Value> attribute = arguments.take_if_given("attribute");
  std::vector<AttributePath> paths;
  if (attribute && attribute->is_string()) {
    for (const auto part : split_at(attribute->view(), ",", -1, Side::left)) paths.emplace_back(Value::string(part));
  } else {
    paths.emplace_back(attribute);
  }
  return sorted_by(iterate(subject), is_reversed, [&](const Value& item) {
    Items keys;
    for (const AttributePath& path : paths) keys.push_back(sort_key(path.follow(item), is_case_sensitive));
    return Value::sequence(std::move(keys));
  });
}

Value dictsort_filter(const Value& subject, Arguments& arguments) {
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  const Value by = arguments.take_or("by", Value::string("key"));
  if (!is_among(by.view(), {"key", "value"})) throw BadValue("`dictsort` sorts by key or by value");
  return sorted_by(pairs_of(subject), arguments.take_flag("reverse"), [&](const Value& pair) {
    return sort_key(pair.items()[by.view() == "key" ? 0 : 1], is_case_sensitive);
  });
}

Value unique_filter(const Value& subject, Arguments& arguments) {
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  const AttributePath path(arguments.take_if_given("attribute"));
  Entries seen;
  Items items;
  for (const Value& item : iterate(subject)) {
    set_entry(seen, sort_key(path.follow(item), is_case_sensitive), {});
    if (seen.size() > items.size()) items.push_back(item);
  }
  return Value::sequence(std::move(items), Type::generator);
}

template <bool IsMax>
Value extreme_filter(const Value& subject, Arguments& arguments) {
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  const AttributePath path(arguments.take_if_given("attribute"));
  Value best;
  std::optional<Value> best_key;
  for (const Value& item : iterate(subject)) {
    const Value key = sort_key(path.follow(item), is_case_sensitive);
    if (best_key && !(IsMax ? is_less(*best_key, key) : is_less(key, *best_key))) continue;
    best = item;
    best_key = key;
  }
  return best;
}

Value sum_filter(const Value& subject, Arguments& arguments) {
  const AttributePath path(arguments.take_if_given("attribute"));
  Value sum = arguments.take_or("start", Value::integer(0));
  if (sum.is_string()) sum.refuse_as("a number or a list");
  for (const Value& item : iterate(subject)) {
    sum = apply_operator(Operator::add, sum, path.follow(item));
    // Python has rounded these sums in two ways, by its version.
    if (sum.is(Type::real)) throw BadValue("the sum of floats is not implemented");
  }
  return sum;
}

Value join_filter(const Value& subject, Arguments& arguments) {
  const Value separator = to_string(arguments.take_or("d", Value()));
  const AttributePath path(arguments.take_if_given("attribute"));
  Text text;
  bool is_first = true;
  for (const Value& item : iterate(subject)) {
    if (!std::exchange(is_first, false)) text.append(separator.text());
    print(text, path.follow(item));
  }
  return Value::string(std::move(text));
}

Value map_filter(const Value& subject, Arguments& arguments) {
  Arguments rest = arguments.take_rest();
  Items items = is_true(subject) ? iterate(subject) : Items();
  if (rest.has_positional()) {
    const Value name = rest.take();
    if (name.view() == "map") throw BadValue("`map` of `map` is not implemented");
    const Builtin filter = filter_named(name.view());
    for (Value& item : items) {
      Budget::spend_steps(rest.size());
      item = call_builtin(filter, name.view(), item, rest);
    }
  } else {
    const AttributePath path(rest.take("attribute"));
    const std::optional<Value> otherwise = rest.take_unless_none("default");
    rest.finish("map");
    for (Value& item : items) item = path.follow(item, otherwise);
  }
  return Value::sequence(std::move(items), Type::generator);
}

template <bool Keeps, bool ByAttribute>
Value select_filter(const Value& subject, Arguments& arguments) {
  const AttributePath path(ByAttribute ? arguments.take() : Value::none());
  const std::optional<Value> name = arguments.take_if_given();
  const Builtin test = name ? test_named(name->view()) : nullptr;
  const Arguments rest = arguments.take_rest();
  Items items;
  for (const Value& item : is_true(subject) ? iterate(subject) : Items()) {
    Budget::spend_steps(rest.size());
    const Value tested = path.follow(item);
    if (is_true(name ? call_builtin(test, name->view(), tested, rest) : tested) == Keeps) items.push_back(item);
  }
  return Value::sequence(std::move(items), Type::generator);
}

Value first_filter(const Value& subject, Arguments& /*arguments*/) {
  const Items items = iterate(subject);
  return items.empty() ? Value() : items.front();
}

Value last_filter(const Value& subject, Arguments& /*arguments*/) {
  if (subject.is(Type::generator)) subject.refuse_as("a list");
  if (subject.is_string()) return item_of(subject, Value::integer(-1));
  const Items items = iterate(subject);
  return items.empty() ? Value() : items.back();
}

Value reverse_filter(const Value& subject, Arguments& /*arguments*/) {
  if (subject.is_string()) return slice_of(subject, Value::none(), Value::none(), Value::integer(-1));
  Items items = iterate(subject);
  std::ranges::reverse(items);
  return Value::sequence(std::move(items), subject.is(Type::generator) ? Type::list : Type::generator);
}

Value items_filter(const Value& subject, Arguments& /*arguments*/) {
  return Value::sequence(subject.is(Type::undefined) ? Items() : pairs_of(subject), Type::generator);
}

}  // namespace

const Builtins& sequence_filters() {
  static const Builtins filters = {
      {"dictsort", dictsort_filter},
      {"first", first_filter},
      {"items", items_filter},
      {"join", join_filter},
      {"last", last_filter},
      {"list", [](const Value& subject, Arguments&) { return Value::sequence(iterate(subject)); }},
      {"map", map_filter},
      {"max", extreme_filter<true>},
      {"min", extreme_filter<false>},
      {"reject", select_filter<false, false>},
      {"rejectattr", select_filter<false, true>},
      {"reverse", reverse_filter},
      {"select", select_filter<true, false>},
      {"selectattr", select_filter<true, true>},
      {"sort", sort_filter},
      {"sum", sum_filter},
      {"unique", unique_filter},
  };
  return filters;
}

}  // namespace trainctl::jinja
