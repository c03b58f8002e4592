#pragma once

#include "text/jinja/syntax.h"

namespace trainctl::jinja {

/// The tree of a template, whose variables have no slots yet. `line` follows the work, for errors.
Program parse(std::string_view source, int& line);

}  // namespace trainctl::jinja
