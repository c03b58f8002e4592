#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace trainctl::jinja {

/// Recursive descent, with Jinja's precedence. That differs from Python's in that `~` binds tighter than `+`, and a
/// filter or a test tighter than any binary operator.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();
  /// One expression, or a tuple without its brackets. In a loop's head, `if` starts the loop's condition.
  Expression expressions(bool takes_if = true);
  Expression variable();
  /// Names to assign to, perhaps in nested tuples.
  Expression target(bool takes_attributes);
  /// The filters of a block. `{% filter %}` has no bar before the first.
  Expression block_filters(bool starts_with_bar);

 private:
  using Kind = Expression::Kind;
  using Rule = Expression (ExpressionParser::*)();
  using Symbols = std::initializer_list<std::pair<std::string_view, Operator>>;

  Expression node(Kind kind, Value value = {}) const;
  Expression around(Kind kind, Expression operand, Value value = {}) const;
  Expression tuple_of(const std::function<Expression()>& element);
  Expression logical_chain(Kind kind, std::string_view word, Rule operand);
  Expression operator_chain(Kind kind, Symbols symbols, Rule operand);
  std::optional<Operator> take_operator(Symbols symbols);

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression filtered();
  Expression signed_operand();
  Expression primary();
  Expression literal();
  Expression collection(Kind kind, std::string_view close);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression with_arguments(Expression call);
  Expression filter(Expression subject);
  Expression test(Expression subject);

  TokenStream& tokens_;
  int depth_ = 0;
};

}  // namespace trainctl::jinja
