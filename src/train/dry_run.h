#pragma once

#include "recipe/recipe.h"
#include "train/result.h"

namespace trainctl {

/// Builds everything, runs one batch and prints the model. It leaves no files.
Result dry_run(const Recipe& recipe);

}  // namespace trainctl
