#pragma once

#include "text/jinja/syntax.h"

namespace trainctl::jinja {

/// Gives every variable its slot, and every block its locals. `line` follows the work, for errors.
void resolve_variables(Program& program, int& line);

}  // namespace trainctl::jinja
