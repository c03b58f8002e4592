#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/jinja/traced_text.h"

namespace trainctl::jinja {

class Value;
class Loop;
struct Statement;

using Items = std::vector<Value>;
/// A dict's keys and values, in the order in which they were added.
using Entries = std::vector<std::pair<Value, Value>>;
using Variables = std::map<std::string, Value, std::less<>>;

/// Python's types, as far as a template can tell them apart.
enum class Type : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  markup,  ///< A string that the filter `safe` has marked. What is added to it gets escaped for HTML.
  list,
  tuple,
  range,
  view,       ///< A dict's keys, values or items.
  generator,  ///< What `map`, `select` and their like give: always true, without a length, and read once.
  dict,
  name_space,
  loop,
  macro,
  function,
  method,  ///< One that is not called, as in `schema.items`.
};

/// Copies are cheap, because only a namespace can change. The rendering owns those, so values form no cycles.
class Value {
 public:
  Value() = default;
  /// `name` is the string that was looked up, for errors.
  static Value undefined(const Value& name);
  static Value none() { return {Type::none, {}}; }
  static Value boolean(bool value) { return {Type::boolean, static_cast<std::int64_t>(value)}; }
  static Value integer(std::int64_t value) { return {Type::integer, value}; }
  static Value real(double value);
  static Value string(Text text, Type type = Type::string);
  static Value string(std::string_view text) { return string(Text(text)); }
  static Value sequence(Items items, Type type = Type::list);
  /// The keys must differ.
  static Value dict(Entries entries);
  static Value name_space(Entries& attributes) { return {Type::name_space, &attributes}; }
  static Value loop(std::shared_ptr<Loop> loop) { return {Type::loop, std::move(loop)}; }
  static Value macro(const Statement& definition) { return {Type::macro, &definition}; }
  static Value function(std::string_view name) { return string(Text(name), Type::function); }
  static Value method() { return {Type::method, {}}; }

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_string() const { return is(Type::string) || is(Type::markup); }
  /// Python's bool is an int.
  bool is_integral() const { return is(Type::integer) || is(Type::boolean); }
  bool is_number() const { return is_integral() || is(Type::real); }
  bool is_indexed() const { return is(Type::list) || is(Type::tuple) || is(Type::range); }
  bool has_items() const { return is_indexed() || is(Type::view) || is(Type::generator); }

  // Each of these throws BadValue for a value of another type.
  std::int64_t as_integer() const;
  double as_real() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  /// A generator gives them only once.
  const Items& items() const;
  const Entries& entries() const;
  Entries& attributes() const;

  Loop& as_loop() const { return *std::get<std::shared_ptr<Loop>>(content_); }
  const Statement& as_macro() const { return *std::get<const Statement*>(content_); }
  std::string_view function_name() const { return std::get<TextPtr>(content_)->view(); }

  /// For errors: "a list", or "the undefined `name`".
  std::string description() const;
  [[noreturn]] void refuse_as(std::string_view expected) const;

 private:
  struct Sequence;
  using TextPtr = std::shared_ptr<const Text>;
  using Content = std::variant<std::int64_t, double, TextPtr, std::shared_ptr<Sequence>, std::shared_ptr<const Entries>,
                               Entries*, std::shared_ptr<Loop>, const Statement*>;

  Value(Type type, Content content, int depth = 0);

  Type type_ = Type::undefined;
  int depth_ = 0;  ///< Of containers within it. Its limit bounds every recursion over values, the destructor's too.
  Content content_;
};

bool is_true(const Value& value);
std::size_t length_of(const Value& value);
/// What a loop over it gives: a string's characters, a dict's keys, and nothing if it is undefined.
Items iterate(const Value& value);
/// A dict's items, as tuples.
Items pairs_of(const Value& dict);
/// A list of those parts of `text`.
Value list_of_parts(const Text& text, const std::vector<std::string_view>& parts);

bool are_equal(const Value& left, const Value& right);
bool is_less(const Value& left, const Value& right);

/// Throws unless Python could use it as a key.
void require_hashable(const Value& key);
/// Null if it is absent.
const Value* find_entry(const Entries& entries, const Value& key);
void set_entry(Entries& entries, const Value& key, Value value);

}  // namespace trainctl::jinja
