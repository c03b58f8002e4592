#pragma once

#include "recipe/recipe.h"
#include "train/assembly/ranks.h"
#include "train/result.h"

namespace trainctl {

/// Builds everything, runs one batch and prints the model, and the memory that each of `ranks` would take. It leaves
/// no files.
Result dry_run(const Recipe& recipe, Ranks ranks);

}  // namespace trainctl
