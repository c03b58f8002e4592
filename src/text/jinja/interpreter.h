#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/template.h"

namespace trainctl::jinja {

/// Walks the tree. `line` follows the work, for errors.
Output run(const Program& program, const Variables& variables, int& line);

}  // namespace trainctl::jinja
