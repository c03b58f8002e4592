#pragma once

#include <string>

#include "recipe/recipe.h"
#include "train/result.h"

namespace trainctl {

/// Evaluates a checkpoint under its own recipe with `sources` laid over it. One of their files may be data to score.
Result evaluate_checkpoint(const std::string& checkpoint, RecipeSources sources, bool with_importance);

}  // namespace trainctl
