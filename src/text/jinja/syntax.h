#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace trainctl::jinja {

/// Where a variable is kept: with the template's own, or with those of the current call of a macro.
struct Slot {
  bool is_in_macro = false;
  std::size_t index = 0;
};

struct Expression {
  enum class Kind : std::uint8_t {
    constant,     ///< `value`
    variable,     ///< `value` is its name, as it is for an attribute, a filter and a test.
    list,         ///< Of the operands.
    tuple,        ///< The same.
    dict,         ///< Keys and values take turns.
    attribute,    ///< Of the one operand.
    item,         ///< Object, key.
    slice,        ///< Object, start, stop, step.
    call,         ///< Callee, arguments.
    builtin,      ///< A filter or a test: subject, arguments.
    captured,     ///< The subject of a block's filter, which is what the block has written.
    sign,         ///< The one operand, times `value`.
    negation,     ///< `not`
    conjunction,  ///< `and`
    disjunction,  ///< `or`
    arithmetic,   ///< From left to right, with `operators` between the operands.
    comparison,   ///< A chain, likewise.
    conditional,  ///< Then, condition, otherwise.
  };

  Kind kind = Kind::constant;
  int line = 0;
  int depth = 1;
  Value value;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  /// The names of the last arguments. None stands for `**`.
  Items keywords;
  Builtin builtin = nullptr;
  Slot slot;
};

/// A variable of a block, and what it holds when the block is entered.
struct Local {
  enum class Start : std::uint8_t { undefined, from_outer_block, from_caller };

  Value name;
  Slot slot;
  Start start = Start::undefined;
  Slot outer;
};

struct Block {
  std::vector<Statement> statements;
  std::vector<Local> locals;  ///< The branches of an `if` have none.
};

struct Statement {
  enum class Kind : std::uint8_t {
    print,          ///< One expression. Text between tags is a constant.
    branch,         ///< A block for each condition, and perhaps one more for `else`.
    loop,           ///< The items and perhaps a condition. Blocks for the body, for `else` and for the condition.
    assignment,     ///< One expression.
    capture,        ///< A block, and the expression that is assigned, or printed if there is no target.
    macro,          ///< The target is its name. The expressions are the last parameters' defaults.
    generation,     ///< A block that the assistant writes.
    break_loop,     ///< `break`
    continue_loop,  ///< `continue`
  };

  Kind kind = Kind::print;
  int line = 0;
  std::optional<Expression> target;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  /// A macro's. For a loop: `loop`, and the target as its condition sees it.
  std::vector<Expression> parameters;
  std::size_t slot_count = 0;  ///< Of one call of a macro.
};

struct Program {
  Block body;
  std::size_t slot_count = 0;
  bool has_generation_blocks = false;
};

}  // namespace trainctl::jinja
