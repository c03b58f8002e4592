#pragma once

#include <vector>

#include "config/arguments.h"
#include "config/fields.h"
#include "config/problems.h"

namespace trainctl {

/// Edits the canonical `recipe`. Choices are made before values are set, so the order of flags loses none of them.
void apply_overrides(Node& recipe, std::vector<Override> overrides, const Kind& root, Problems& problems);

}  // namespace trainctl
