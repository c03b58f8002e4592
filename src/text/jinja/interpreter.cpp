#include "text/jinja/interpreter.h"

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"

namespace trainctl::jinja {
namespace {

/// Gives a variable another value while it lives.
template <class Content>
class Override {
 public:
  Override(Content& variable, Content value) : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  ~Override() { variable_ = std::move(old_); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  Content& variable_;
  Content old_;
};

class Interpreter {
 public:
  Interpreter(const Variables& variables, int& line) : variables_(variables), line_(line) {}

  Output run(const Program& program) {
    own_slots_.resize(program.slot_count);
    enter(program.body);
    execute(program.body);
    for (const auto& [begin, text] : generated_) {
      output_.generated.push_back({begin, begin + text.size()});
      if (!output_.text.view().substr(begin).starts_with(text.view())) output_.has_misplaced_generation = true;
    }
    return std::move(output_);
  }

 private:
  enum class Flow : std::uint8_t { next, break_loop, continue_loop };

  Value& at(Slot slot) { return (slot.is_in_macro ? *macro_slots_ : own_slots_)[slot.index]; }

  Value callers_variable(const Value& name) const {
    if (const auto found = variables_.find(name.view()); found != variables_.end()) return found->second;
    return is_global_function(name.view()) ? Value::function(name.view()) : Value::undefined(name);
  }

  void enter(const Block& block) {
    Budget::spend_steps(block.locals.size() + 1);
    for (const Local& local : block.locals) {
      switch (local.start) {
        case Local::Start::undefined: at(local.slot) = Value::undefined(local.name); break;
        case Local::Start::from_outer_block: at(local.slot) = at(local.outer); break;
        case Local::Start::from_caller: at(local.slot) = callers_variable(local.name); break;
      }
    }
  }

  // Statements

  Flow execute(const Block& block) {
    const DepthGuard guard(depth_, deepest_recursion);
    for (const Statement& statement : block.statements) {
      line_ = statement.line;
      Budget::spend_steps();
      if (const Flow flow = execute(statement); flow != Flow::next) return flow;
    }
    return Flow::next;
  }

  Flow execute(const Statement& statement) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::print: print(*out_, evaluate(statement.expressions[0])); break;
      case Kind::branch: return execute_branch(statement);
      case Kind::loop: execute_loop(statement); break;
      case Kind::assignment: assign(*statement.target, evaluate(statement.expressions[0])); break;
      case Kind::capture: execute_capture(statement); break;
      case Kind::macro: assign(*statement.target, Value::macro(statement)); break;
      case Kind::generation: execute_generation(statement.blocks[0]); break;
      case Kind::break_loop: return Flow::break_loop;
      case Kind::continue_loop: return Flow::continue_loop;
    }
    return Flow::next;
  }

  Flow execute_branch(const Statement& statement) {
    std::size_t taken = 0;
    while (taken < statement.expressions.size() && !is_true(evaluate(statement.expressions[taken]))) ++taken;
    return taken < statement.blocks.size() ? execute(statement.blocks[taken]) : Flow::next;
  }

  Loop::Condition condition_of(const Statement& loop) {
    if (loop.expressions.size() == 1) return {};
    // A macro that is handed `loop` may ask for the next item, so the condition remembers whose variables it reads.
    return [this, &loop, slots = macro_slots_](const Value& item) {
      const Override in_owner(macro_slots_, slots);
      enter(loop.blocks[2]);
      assign(loop.parameters[1], item);
      return is_true(evaluate(loop.expressions[1]));
    };
  }

  void execute_loop(const Statement& statement) {
    const auto loop = std::make_shared<Loop>(iterate(evaluate(statement.expressions[0])), condition_of(statement));
    // Jinja runs `else` unless some pass has reached the end of the body.
    bool has_completed_pass = false;
    Flow flow = Flow::next;
    while (flow != Flow::break_loop && loop->advance()) {
      line_ = statement.line;
      enter(statement.blocks[0]);
      assign(statement.parameters[0], Value::loop(loop));
      assign(*statement.target, loop->item());
      flow = execute(statement.blocks[0]);
      has_completed_pass = has_completed_pass || flow == Flow::next;
    }
    loop->finish();
    if (has_completed_pass) return;
    enter(statement.blocks[1]);
    execute(statement.blocks[1]);
  }

  /// What a block that has been entered writes.
  Text text_of(const Block& block) {
    Text text;
    const Override redirected(out_, &text);
    execute(block);
    return std::exchange(text, {});
  }

  void execute_capture(const Statement& statement) {
    enter(statement.blocks[0]);
    const Override with_text(captured_, Value::string(text_of(statement.blocks[0])));
    const Value result = evaluate(statement.expressions[0]);
    if (statement.target) {
      assign(*statement.target, result);
    } else {
      out_->append(result.text());
    }
  }

  void execute_generation(const Block& block) {
    enter(block);
    const Text& text = generated_.emplace_back(output_.text.size(), text_of(block)).second;
    out_->append(text);
  }

  void assign(const Expression& target, const Value& value) {
    if (target.kind == Expression::Kind::variable) {
      at(target.slot) = value;
    } else if (target.kind == Expression::Kind::attribute) {
      set_entry(at(target.operands[0].slot).attributes(), target.value, value);
    } else {
      const Items items = iterate(value);
      const std::size_t count = target.operands.size();
      if (items.size() != count) throw BadValue("expected ", count, " values to unpack, got ", items.size());
      for (std::size_t index = 0; index < count; ++index) assign(target.operands[index], items[index]);
    }
  }

  // Expressions

  Value evaluate(const Expression& expression) {
    using Kind = Expression::Kind;
    line_ = expression.line;
    Budget::spend_steps();
    const DepthGuard guard(depth_, deepest_recursion);
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.kind) {
      case Kind::constant: return expression.value;
      case Kind::variable: return at(expression.slot);
      case Kind::captured: return captured_;
      case Kind::attribute: return attribute_of(operand(expression, 0), expression.value);
      case Kind::call: return call(expression);
      case Kind::builtin: return call_filter_or_test(expression);
      case Kind::negation: return Value::boolean(!is_true(operand(expression, 0)));
      case Kind::conjunction: return first_that_is(false, expression);
      case Kind::disjunction: return first_that_is(true, expression);
      case Kind::arithmetic: return calculate(expression);
      case Kind::comparison: return compare(expression);
      case Kind::conditional: return evaluate(operands[is_true(operand(expression, 1)) ? 0 : 2]);
      default: return combine(expression);
    }
  }

  /// Leaves the line at the parent, whose own work comes next.
  Value operand(const Expression& parent, std::size_t index) {
    Value value = evaluate(parent.operands[index]);
    line_ = parent.line;
    return value;
  }

  /// The kinds that need all their operands.
  Value combine(const Expression& expression) {
    using Kind = Expression::Kind;
    Items values;
    values.reserve(expression.operands.size());
    for (std::size_t index = 0; index < expression.operands.size(); ++index) {
      values.push_back(operand(expression, index));
    }
    switch (expression.kind) {
      case Kind::item: return item_of(values[0], values[1]);
      case Kind::slice: return slice_of(values[0], values[1], values[2], values[3]);
      case Kind::list: return Value::sequence(std::move(values));
      case Kind::tuple: return Value::sequence(std::move(values), Type::tuple);
      case Kind::sign:
        if (!values[0].is_number()) values[0].refuse_as("a number");
        return apply_operator(Operator::multiply, values[0], expression.value);
      default: break;
    }
    Entries entries;
    for (std::size_t index = 0; index < values.size(); index += 2) set_entry(entries, values[index], values[index + 1]);
    return Value::dict(std::move(entries));
  }

  /// Or else the last.
  Value first_that_is(bool truth, const Expression& chain) {
    for (std::size_t index = 0; index + 1 < chain.operands.size(); ++index) {
      if (Value value = operand(chain, index); is_true(value) == truth) return value;
    }
    return evaluate(chain.operands.back());
  }

  Value calculate(const Expression& chain) {
    Value result = operand(chain, 0);
    for (std::size_t index = 0; index < chain.operators.size(); ++index) {
      result = apply_operator(chain.operators[index], result, operand(chain, index + 1));
    }
    return result;
  }

  Value compare(const Expression& chain) {
    Value left = operand(chain, 0);
    for (std::size_t index = 0; index < chain.operators.size(); ++index) {
      Value right = operand(chain, index + 1);
      if (!is_true(apply_operator(chain.operators[index], left, right))) return Value::boolean(false);
      left = std::move(right);
    }
    return Value::boolean(true);
  }

  // Calls

  Arguments arguments_of(const Expression& call) {
    const std::size_t first_named = call.operands.size() - call.keywords.size();
    Items positional;
    for (std::size_t index = 1; index < first_named; ++index) positional.push_back(operand(call, index));
    Entries named;
    const auto add_named = [&](const Value& name, const Value& value) {
      if (!name.is_string()) name.refuse_as("an argument's name");
      if (find_entry(named, name) != nullptr) throw BadValue("an argument is given twice");
      named.emplace_back(name, value);
    };
    for (std::size_t index = 0; index < call.keywords.size(); ++index) {
      const Value value = operand(call, first_named + index);
      if (call.keywords[index].is_string()) {
        add_named(call.keywords[index], value);
      } else {
        for (const auto& [name, each] : value.entries()) add_named(name, each);
      }
    }
    return {std::move(positional), std::move(named)};
  }

  Value call_filter_or_test(const Expression& expression) {
    const Value subject = operand(expression, 0);
    return call_builtin(expression.builtin, expression.value.view(), subject, arguments_of(expression));
  }

  Value call(const Expression& expression) {
    const Expression& head = expression.operands[0];
    if (head.kind == Expression::Kind::attribute) {
      const Value object = operand(head, 0);
      const Builtin method = method_named(object, head.value.view());
      return call_builtin(method, head.value.view(), object, arguments_of(expression));
    }
    const Value callee = operand(expression, 0);
    if (callee.is(Type::macro)) return call_macro(callee.as_macro(), arguments_of(expression));
    if (!callee.is(Type::function)) callee.refuse_as("a macro or a function");
    return call_function(callee.function_name(), arguments_of(expression), namespaces_);
  }

  Value call_macro(const Statement& macro, Arguments arguments) {
    Budget::spend_steps(macro.slot_count);
    Items slots(macro.slot_count);
    const Override in_macro(macro_slots_, &slots);
    enter(macro.blocks[0]);
    const std::size_t first_default = macro.parameters.size() - macro.expressions.size();
    std::vector<std::size_t> left_out;
    for (std::size_t index = 0; index < macro.parameters.size(); ++index) {
      const Expression& parameter = macro.parameters[index];
      if (const std::optional<Value> value = arguments.take_if_given(parameter.value.view())) {
        assign(parameter, *value);
      } else if (index >= first_default) {
        left_out.push_back(index);
      }
    }
    arguments.finish(macro.target->value.view());
    for (const std::size_t index : left_out) {
      assign(macro.parameters[index], evaluate(macro.expressions[index - first_default]));
    }
    return Value::string(text_of(macro.blocks[0]));
  }

  const Variables& variables_;
  int& line_;
  int depth_ = 0;
  std::deque<Entries> namespaces_;
  Items own_slots_;
  Items* macro_slots_ = nullptr;
  Output output_;
  Text* out_ = &output_.text;
  Value captured_;
  /// Each `generation` block's text, and how long the output was when it ran.
  std::vector<std::pair<std::size_t, Text>> generated_;
};

}  // namespace

Output run(const Program& program, const Variables& variables, int& line) {
  return Interpreter(variables, line).run(program);
}

}  // namespace trainctl::jinja
