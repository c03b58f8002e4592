#pragma once

#include "text/jinja/value.h"

namespace trainctl::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// As in Python, but that an integer must fit in 64 bits.
Value apply_operator(Operator operation, const Value& left, const Value& right);

}  // namespace trainctl::jinja
