#include "text/jinja/operators.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/printing.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

Value real_arithmetic(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::add: return Value::real(left + right);
    case Operator::subtract: return Value::real(left - right);
    case Operator::multiply: return Value::real(left * right);
    case Operator::divide:
      if (right == 0) throw BadValue("division by zero");
      return Value::real(left / right);
    default: throw BadValue("// and % of floats are not implemented");
  }
}

Value integer_division(Operator operation, std::int64_t left, std::int64_t right) {
  constexpr std::int64_t largest_exact = std::int64_t{1} << 53;
  if (std::max(left, right) > largest_exact || std::min(left, right) < -largest_exact) {
    throw BadValue("dividing integers beyond 53 bits is not implemented");
  }
  if (operation == Operator::divide || right == 0) {
    return real_arithmetic(Operator::divide, static_cast<double>(left), static_cast<double>(right));
  }
  // Python rounds down, where C++ rounds towards zero.
  const bool rounds_up = left % right != 0 && (left < 0) != (right < 0);
  const std::int64_t quotient = left / right - (rounds_up ? 1 : 0);
  return Value::integer(operation == Operator::modulo ? left - quotient * right : quotient);
}

Value integer_arithmetic(Operator operation, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  switch (operation) {
    case Operator::add: overflows = __builtin_add_overflow(left, right, &result); break;
    case Operator::subtract: overflows = __builtin_sub_overflow(left, right, &result); break;
    case Operator::multiply: overflows = __builtin_mul_overflow(left, right, &result); break;
    default: return integer_division(operation, left, right);
  }
  if (overflows) throw BadValue("integers beyond 64 bits are not implemented");
  return Value::integer(result);
}

bool is_list_or_tuple(const Value& value) { return value.is(Type::list) || value.is(Type::tuple); }

Value added(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    const Type type = left.is(Type::markup) ? left.type() : right.type();
    Text sum;
    for (const Value* part : {&left, &right}) {
      if (part->is(type)) {
        sum.append(part->text());
      } else {
        sum.append(html_escaped(part->text()));
      }
    }
    return Value::string(std::move(sum), type);
  }
  if (left.type() != right.type() || !is_list_or_tuple(left)) {
    throw BadValue("cannot add ", right.description(), " to ", left.description());
  }
  Items items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return Value::sequence(std::move(items), left.type());
}

Value repeated(const Value& value, std::int64_t times) {
  if (!value.is_string() && !is_list_or_tuple(value)) value.refuse_as("a number, a string or a list");
  Text text;
  Items items;
  for (; times > 0; --times) {
    Budget::spend_steps();
    if (value.is_string()) {
      text.append(value.text());
    } else {
      Budget::spend_steps(value.items().size());
      items.insert(items.end(), value.items().begin(), value.items().end());
    }
  }
  if (value.is_string()) return Value::string(std::move(text), value.type());
  return Value::sequence(std::move(items), value.type());
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) {
    return integer_arithmetic(operation, left.as_integer(), right.as_integer());
  }
  if (left.is_number() && right.is_number()) return real_arithmetic(operation, left.as_real(), right.as_real());
  if (operation == Operator::add) return added(left, right);
  if (operation == Operator::multiply) {
    return left.is_integral() ? repeated(right, left.as_integer()) : repeated(left, right.as_integer());
  }
  if (operation == Operator::modulo && left.is_string()) throw BadValue("formatting with % is not implemented");
  (left.is_number() ? right : left).refuse_as("a number");
}

bool is_contained(const Value& element, const Value& container) {
  if (container.is(Type::undefined)) return false;
  if (container.is_string()) return find_first(container.view(), element.view()) != std::string_view::npos;
  if (container.is(Type::dict) || container.is(Type::view)) require_hashable(element);
  if (container.is(Type::dict)) return find_entry(container.entries(), element) != nullptr;
  return std::ranges::any_of(container.items(), [&](const Value& item) { return are_equal(item, element); });
}

Value concatenated(const Value& left, const Value& right) {
  Text text;
  print(text, left);
  print(text, right);
  return Value::string(std::move(text));
}

}  // namespace

Value apply_operator(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::concatenate: return concatenated(left, right);
    case Operator::equal: return Value::boolean(are_equal(left, right));
    case Operator::not_equal: return Value::boolean(!are_equal(left, right));
    case Operator::less: return Value::boolean(is_less(left, right));
    case Operator::less_equal: return Value::boolean(!is_less(right, left));
    case Operator::greater: return Value::boolean(is_less(right, left));
    case Operator::greater_equal: return Value::boolean(!is_less(left, right));
    case Operator::in: return Value::boolean(is_contained(left, right));
    case Operator::not_in: return Value::boolean(!is_contained(left, right));
    default: return arithmetic(operation, left, right);
  }
}

}  // namespace trainctl::jinja
