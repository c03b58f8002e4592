#pragma once

#include "recipe/recipe.h"
#include "train/assembly/run_data.h"

namespace trainctl {

/// For a new run. Throws if a default would waste it: LoRA beside random weights, or a rate that undoes trained ones.
void check_starting_weights(const Recipe& recipe, const Inheritance& from);

}  // namespace trainctl
