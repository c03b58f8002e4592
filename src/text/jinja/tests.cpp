// Jinja's tests, as in `x is defined`.

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

template <Type... Types>
Value has_type(const Value& subject, Arguments& /*arguments*/) {
  return Value::boolean((subject.is(Types) || ...));
}

template <Operator Comparison>
Value compares(const Value& subject, Arguments& arguments) {
  return apply_operator(Comparison, subject, arguments.take());
}

template <bool Truth>
Value is_constant(const Value& subject, Arguments& /*arguments*/) {
  return Value::boolean(subject.is(Type::boolean) && is_true(subject) == Truth);
}

Value leaves_remainder(const Value& subject, const Value& divisor, std::int64_t remainder) {
  return Value::boolean(apply_operator(Operator::modulo, subject, divisor).as_integer() == remainder);
}

/// Whether two equal strings or numbers are one object is up to Python's interpreter.
Value is_same_object(const Value& subject, Arguments& arguments) {
  const Value other = arguments.take("other");
  if (subject.type() != other.type()) return Value::boolean(false);
  if (!other.is(Type::none) && !other.is(Type::boolean)) other.refuse_as("none, true or false after `sameas`");
  return Value::boolean(are_equal(subject, other));
}

}  // namespace

Builtin test_named(std::string_view name) {
  using enum Type;
  static const Builtins tests = {
      {"defined", [](const Value& subject, Arguments&) { return Value::boolean(!subject.is(undefined)); }},
      {"undefined", has_type<undefined>},
      {"none", has_type<none>},
      {"boolean", has_type<boolean>},
      {"true", is_constant<true>},
      {"false", is_constant<false>},
      {"integer", has_type<integer>},
      {"float", has_type<real>},
      {"number", has_type<boolean, integer, real>},
      {"string", has_type<string, markup>},
      {"mapping", has_type<dict>},
      {"sequence", has_type<undefined, string, markup, list, tuple, range, dict>},
      {"iterable", has_type<undefined, string, markup, list, tuple, range, dict, view, generator, loop>},
      {"callable", has_type<undefined, loop, macro, function, method>},
      {"sameas", is_same_object},
      {"odd", [](const Value& subject, Arguments&) { return leaves_remainder(subject, Value::integer(2), 1); }},
      {"even", [](const Value& subject, Arguments&) { return leaves_remainder(subject, Value::integer(2), 0); }},
      {"divisibleby",
       [](const Value& subject, Arguments& arguments) { return leaves_remainder(subject, arguments.take("num"), 0); }},
      {"in", compares<Operator::in>},
      {"==", compares<Operator::equal>},
      {"eq", compares<Operator::equal>},
      {"equalto", compares<Operator::equal>},
      {"!=", compares<Operator::not_equal>},
      {"ne", compares<Operator::not_equal>},
      {"<", compares<Operator::less>},
      {"lt", compares<Operator::less>},
      {"lessthan", compares<Operator::less>},
      {"<=", compares<Operator::less_equal>},
      {"le", compares<Operator::less_equal>},
      {">", compares<Operator::greater>},
      {"gt", compares<Operator::greater>},
      {"greaterthan", compares<Operator::greater>},
      {">=", compares<Operator::greater_equal>},
      {"ge", compares<Operator::greater_equal>},
  };
  const auto found = tests.find(name);
  if (found == tests.end()) throw BadValue("the test `", characters_between(name, 0, 60), "` is not implemented");
  return found->second;
}

}  // namespace trainctl::jinja
