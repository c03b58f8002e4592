#pragma once

#include "core/model.h"
#include "core/optimizer.h"
#include "train/recipe.h"

namespace trainctl {

/// Applies `freeze` to the tensors, and builds the optimizer of the rest with its `param_groups`.
std::unique_ptr<Optimizer> build_optimizer(const Recipe& recipe, const TensorStore& tensors);

}  // namespace trainctl
