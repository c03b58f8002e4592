// Jinja settles which variable a name means when it compiles a template, and so does this. Every block but an `if` is a
// scope. A name that a block assigns is its own throughout, and starts as a copy of the outer one. If no outer block
// mentions it, it starts as the caller's variable, unless the first mention is an assignment outside any `if`. Then it
// starts undefined, even for a loop that comes before that assignment.

#include "text/jinja/scopes.h"

#include "base/error.h"

namespace trainctl::jinja {
namespace {

class Scope {
 public:
  Scope(Block& block, std::size_t& slot_count, int& line) : block_(block), slot_count_(slot_count), line_(line) {}

  void resolve() {
    declare(block_, false);
    bind(block_);
  }

 private:
  using Kind = Statement::Kind;

  Scope inner(Block& block, std::size_t* macro_slot_count = nullptr) const {
    Scope scope(block, macro_slot_count != nullptr ? *macro_slot_count : slot_count_, line_);
    scope.outer_ = this;
    scope.is_in_macro_ = is_in_macro_ || macro_slot_count != nullptr;
    return scope;
  }

  std::optional<Slot> find(std::string_view name) const {
    if (const auto found = slots_.find(name); found != slots_.end()) return found->second;
    return outer_ == nullptr ? std::nullopt : outer_->find(name);
  }

  void add(const Expression& variable, Local::Start start, Slot outer = {}) {
    const std::string_view name = variable.value.view();
    line_ = variable.line;
    // In macros and `generation` blocks, Jinja gives these names a meaning of their own.
    if (is_among(name, {"caller", "kwargs", "varargs"})) throw BadValue('`', name, "` is not implemented");
    const Slot slot{is_in_macro_, slot_count_++};
    if (!slots_.emplace(name, slot).second) throw BadValue("the name `", name.substr(0, 60), "` is given twice");
    block_.locals.push_back({variable.value, slot, start, outer});
  }

  void declare_parameter(Expression& target) {
    if (target.kind == Expression::Kind::tuple) {
      for (Expression& each : target.operands) declare_parameter(each);
    } else if (!slots_.contains(target.value.view())) {
      add(target, Local::Start::undefined);
    }
    bind(target);
  }

  void declare_reads(const Expression& expression) {
    if (expression.kind == Expression::Kind::variable && !find(expression.value.view())) {
      add(expression, Local::Start::from_caller);
    }
    for (const Expression& operand : expression.operands) declare_reads(operand);
  }

  void declare_target(const Expression& target, bool is_conditional) {
    if (target.kind == Expression::Kind::attribute) return declare_reads(target);
    for (const Expression& each : target.operands) declare_target(each, is_conditional);
    if (target.kind != Expression::Kind::variable || slots_.contains(target.value.view())) return;
    if (const std::optional<Slot> outer = find(target.value.view())) {
      add(target, Local::Start::from_outer_block, *outer);
    } else {
      add(target, is_conditional ? Local::Start::from_caller : Local::Start::undefined);
    }
  }

  void declare(const Block& block, bool is_conditional) {
    for (const Statement& statement : block.statements) {
      const bool is_filter_block = statement.kind == Kind::capture && !statement.target;
      if (statement.kind == Kind::branch) {
        for (const Expression& condition : statement.expressions) declare_reads(condition);
        for (const Block& branch : statement.blocks) declare(branch, true);
      } else if (statement.kind == Kind::print || statement.kind == Kind::loop || statement.kind == Kind::assignment ||
                 is_filter_block) {
        declare_reads(statement.expressions[0]);
      }
      if (statement.target && statement.kind != Kind::loop) declare_target(*statement.target, is_conditional);
    }
  }

  void bind(Expression& expression) {
    if (expression.kind == Expression::Kind::variable) {
      const std::string_view name = expression.value.view();
      const std::optional<Slot> slot = find(name);
      line_ = expression.line;
      if (!slot) throw BadValue("the filter of a `set` block cannot see `", name.substr(0, 60), '`');
      expression.slot = *slot;
    }
    for (Expression& operand : expression.operands) bind(operand);
  }

  void bind(Block& block) {
    for (Statement& statement : block.statements) {
      if (statement.target && statement.kind != Kind::loop) bind(*statement.target);
      switch (statement.kind) {
        case Kind::loop: bind_loop(statement); break;
        case Kind::macro: bind_macro(statement); break;
        case Kind::capture:
        case Kind::generation: {
          Scope scope = inner(statement.blocks[0]);
          scope.resolve();
          for (Expression& filters : statement.expressions) scope.bind(filters);
          break;
        }
        default:
          for (Expression& expression : statement.expressions) bind(expression);
          for (Block& branch : statement.blocks) bind(branch);
      }
    }
  }

  void bind_loop(Statement& loop) {
    bind(loop.expressions[0]);
    Scope body = inner(loop.blocks[0]);
    body.declare_parameter(loop.parameters[0]);
    body.declare_parameter(*loop.target);
    body.resolve();
    inner(loop.blocks[1]).resolve();
    if (loop.expressions.size() == 1) return;
    Scope condition = inner(loop.blocks[2]);
    condition.declare_parameter(loop.parameters[1]);
    condition.declare_reads(loop.expressions[1]);
    condition.bind(loop.expressions[1]);
  }

  void bind_macro(Statement& macro) {
    Scope body = inner(macro.blocks[0], &macro.slot_count);
    for (Expression& parameter : macro.parameters) {
      body.add(parameter, Local::Start::undefined);
      body.bind(parameter);
    }
    for (const Expression& otherwise : macro.expressions) body.declare_reads(otherwise);
    body.resolve();
    for (Expression& otherwise : macro.expressions) body.bind(otherwise);
  }

  Block& block_;
  std::size_t& slot_count_;
  int& line_;
  const Scope* outer_ = nullptr;
  bool is_in_macro_ = false;
  std::map<std::string_view, Slot> slots_;
};

}  // namespace

void resolve_variables(Program& program, int& line) { Scope(program.body, program.slot_count, line).resolve(); }

}  // namespace trainctl::jinja
