#include "text/jinja/expression_parser.h"

#include <charconv>

#include "text/jinja/budget.h"

namespace trainctl::jinja {
namespace {

void add_operand(Expression& parent, Expression operand) {
  parent.depth = std::max(parent.depth, operand.depth + 1);
  check_depth(parent.depth, deepest_nesting);
  parent.operands.push_back(std::move(operand));
}

std::optional<Value> named_constant(std::string_view name) {
  if (name == "true" || name == "True") return Value::boolean(true);
  if (name == "false" || name == "False") return Value::boolean(false);
  if (name == "none" || name == "None") return Value::none();
  return std::nullopt;
}

template <class Number>
Number number_literal(const std::string& text) {
  Number number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    throw BadValue("a number is out of range");
  }
  return number;
}

}  // namespace

Expression ExpressionParser::node(Kind kind, Value value) const {
  return {.kind = kind, .line = tokens_.line(), .value = std::move(value)};
}

Expression ExpressionParser::around(Kind kind, Expression operand, Value value) const {
  Expression parent = node(kind, std::move(value));
  add_operand(parent, std::move(operand));
  return parent;
}

Expression ExpressionParser::expression() {
  const DepthGuard guard(depth_, deepest_nesting);
  Expression result = disjunction();
  while (tokens_.skip("if")) {
    result = around(Kind::conditional, std::move(result));
    add_operand(result, disjunction());
    add_operand(result, tokens_.skip("else") ? expression() : node(Kind::constant));
  }
  return result;
}

Expression ExpressionParser::expressions(bool takes_if) {
  return tuple_of([&] { return takes_if ? expression() : disjunction(); });
}

Expression ExpressionParser::variable() {
  if (named_constant(tokens_.peek().text) || tokens_.is_at("self")) tokens_.refuse("a variable");
  Expression result = node(Kind::variable);
  result.value = Value::string(tokens_.expect_name());
  return result;
}

Expression ExpressionParser::target(bool takes_attributes) {
  const DepthGuard guard(depth_, deepest_nesting);
  Expression result = tuple_of([&] {
    if (tokens_.is_at("loop")) throw BadValue("assigning to `loop` is not implemented");
    if (!tokens_.skip("(")) return variable();
    Expression inner = target(false);
    tokens_.expect(")");
    return inner;
  });
  if (!takes_attributes || result.kind != Kind::variable || !tokens_.skip(".")) return result;
  return around(Kind::attribute, std::move(result), Value::string(tokens_.expect_name()));
}

Expression ExpressionParser::block_filters(bool starts_with_bar) {
  Expression result = node(Kind::captured);
  if (!starts_with_bar) result = filter(std::move(result));
  while (tokens_.skip("|")) result = filter(std::move(result));
  return result;
}

Expression ExpressionParser::tuple_of(const std::function<Expression()>& element) {
  Expression first = element();
  if (!tokens_.is_at(",")) return first;
  Expression tuple = around(Kind::tuple, std::move(first));
  while (tokens_.skip(",") && !tokens_.is_at(Token::Kind::tag_end) && !tokens_.is_at(")")) {
    add_operand(tuple, element());
  }
  return tuple;
}

Expression ExpressionParser::logical_chain(Kind kind, std::string_view word, Rule operand) {
  Expression first = (this->*operand)();
  if (!tokens_.is_at(word)) return first;
  Expression chain = around(kind, std::move(first));
  while (tokens_.skip(word)) add_operand(chain, (this->*operand)());
  return chain;
}

Expression ExpressionParser::operator_chain(Kind kind, Symbols symbols, Rule operand) {
  Expression first = (this->*operand)();
  std::optional<Operator> operation = take_operator(symbols);
  if (!operation) return first;
  Expression chain = around(kind, std::move(first));
  for (; operation; operation = take_operator(symbols)) {
    chain.operators.push_back(*operation);
    add_operand(chain, (this->*operand)());
  }
  return chain;
}

std::optional<Operator> ExpressionParser::take_operator(Symbols symbols) {
  for (const auto& [symbol, operation] : symbols) {
    if (operation == Operator::not_in && !tokens_.is_at("in", 1)) continue;
    if (!tokens_.skip(symbol)) continue;
    if (operation == Operator::not_in) tokens_.next();
    return operation;
  }
  return std::nullopt;
}

Expression ExpressionParser::disjunction() {
  return logical_chain(Kind::disjunction, "or", &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return logical_chain(Kind::conjunction, "and", &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (tokens_.skip("not")) {
    const DepthGuard guard(depth_, deepest_nesting);
    return around(Kind::negation, negation());
  }
  const Symbols comparisons = {
      {"==", Operator::equal},  {"!=", Operator::not_equal},     {"<", Operator::less}, {"<=", Operator::less_equal},
      {">", Operator::greater}, {">=", Operator::greater_equal}, {"in", Operator::in},  {"not", Operator::not_in}};
  return operator_chain(Kind::comparison, comparisons, &ExpressionParser::sum);
}

Expression ExpressionParser::sum() {
  const Symbols symbols = {{"+", Operator::add}, {"-", Operator::subtract}};
  return operator_chain(Kind::arithmetic, symbols, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return operator_chain(Kind::arithmetic, {{"~", Operator::concatenate}}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  const Symbols symbols = {
      {"*", Operator::multiply}, {"/", Operator::divide}, {"//", Operator::floor_divide}, {"%", Operator::modulo}};
  return operator_chain(Kind::arithmetic, symbols, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression result = signed_operand();
  while (tokens_.is_at("|") || tokens_.is_at("is")) {
    result = tokens_.next().text == "|" ? filter(std::move(result)) : test(std::move(result));
  }
  if (tokens_.is_at("**")) throw BadValue("the operator ** is not implemented");
  return result;
}

Expression ExpressionParser::signed_operand() {
  if (!tokens_.is_at("-") && !tokens_.is_at("+")) return postfix(primary());
  const DepthGuard guard(depth_, deepest_nesting);
  const Value sign = Value::integer(tokens_.next().text == "-" ? -1 : 1);
  return around(Kind::sign, signed_operand(), sign);
}

Expression ExpressionParser::primary() {
  if (tokens_.skip("[")) return collection(Kind::list, "]");
  if (tokens_.skip("{")) return collection(Kind::dict, "}");
  if (tokens_.skip("(")) {
    Expression inner = tokens_.is_at(")") ? node(Kind::tuple) : expressions();
    tokens_.expect(")");
    return inner;
  }
  return tokens_.is_at(Token::Kind::name) && !named_constant(tokens_.peek().text) ? variable() : literal();
}

Expression ExpressionParser::literal() {
  Expression constant = node(Kind::constant);
  switch (tokens_.peek().kind) {
    case Token::Kind::name: constant.value = named_constant(tokens_.next().text).value(); break;
    case Token::Kind::integer:
      constant.value = Value::integer(number_literal<std::int64_t>(tokens_.next().text));
      break;
    case Token::Kind::real: constant.value = Value::real(number_literal<double>(tokens_.next().text)); break;
    case Token::Kind::string: {
      Text text;
      while (tokens_.is_at(Token::Kind::string)) text.append(tokens_.next().text);
      constant.value = Value::string(std::move(text));
      break;
    }
    default: tokens_.refuse("an expression");
  }
  return constant;
}

Expression ExpressionParser::collection(Kind kind, std::string_view close) {
  Expression result = node(kind);
  while (!tokens_.is_at(close)) {
    add_operand(result, expression());
    if (kind == Kind::dict) {
      tokens_.expect(":");
      add_operand(result, expression());
    }
    if (!tokens_.skip(",")) break;
  }
  tokens_.expect(close);
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (tokens_.is_at("(")) {
      object = with_arguments(around(Kind::call, std::move(object)));
    } else if (tokens_.skip("[")) {
      object = subscript(std::move(object));
    } else if (!tokens_.skip(".")) {
      return object;
    } else if (tokens_.is_at(Token::Kind::integer)) {
      object = around(Kind::item, std::move(object));
      add_operand(object, literal());
    } else {
      object = around(Kind::attribute, std::move(object));
      object.value = Value::string(tokens_.expect_name());
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] {
    return tokens_.is_at(":") || tokens_.is_at("]") ? node(Kind::constant, Value::none()) : expression();
  };
  if (tokens_.is_at("]")) tokens_.refuse("an index");
  Expression result = around(Kind::item, std::move(object));
  add_operand(result, bound());
  if (tokens_.skip(":")) {
    result.kind = Kind::slice;
    add_operand(result, bound());
    add_operand(result, tokens_.skip(":") ? bound() : node(Kind::constant, Value::none()));
  }
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!tokens_.skip("(")) return call;
  while (!tokens_.is_at(")")) {
    if (!call.keywords.empty() && call.keywords.back().is(Type::none)) tokens_.refuse("`)`");
    if (tokens_.skip("**")) {
      call.keywords.push_back(Value::none());
    } else if (tokens_.is_at("=", 1)) {
      call.keywords.push_back(Value::string(tokens_.expect_name()));
      tokens_.next();
    } else if (!call.keywords.empty()) {
      tokens_.refuse("an argument with a name");
    }
    add_operand(call, expression());
    if (!tokens_.skip(",")) break;
  }
  tokens_.expect(")");
  return call;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression call = around(Kind::builtin, std::move(subject));
  if (tokens_.is_at(Token::Kind::name)) call.builtin = filter_named(tokens_.peek().text);
  call.value = Value::string(tokens_.expect_name());
  return with_arguments(std::move(call));
}

Expression ExpressionParser::test(Expression subject) {
  const bool is_negated = tokens_.skip("not");
  Expression call = around(Kind::builtin, std::move(subject));
  if (tokens_.is_at(Token::Kind::name)) call.builtin = test_named(tokens_.peek().text);
  call.value = Value::string(tokens_.expect_name());
  // One argument needs no brackets, as in `x is sameas false`.
  const bool ends = tokens_.is_at(Token::Kind::tag_end) || tokens_.is_at("else") || tokens_.is_at("or") ||
                    tokens_.is_at("and") ||
                    (tokens_.is_at(Token::Kind::symbol) && !tokens_.is_at("[") && !tokens_.is_at("{"));
  if (tokens_.is_at("is")) tokens_.refuse("the end of the test");
  if (ends) {
    call = with_arguments(std::move(call));
  } else {
    add_operand(call, postfix(primary()));
  }
  return is_negated ? around(Kind::negation, std::move(call)) : std::move(call);
}

}  // namespace trainctl::jinja
