#pragma once

#include "core/model.h"
#include "core/optimizer.h"
#include "core/strategy.h"
#include "train/recipe.h"

namespace trainctl {

void freeze_parameters(const Recipe& recipe, const TensorStore& tensors);

/// For the parameters that `strategy` gives to this rank, with their `param_groups`.
std::unique_ptr<Optimizer> build_optimizer(const Recipe& recipe, const TensorStore& tensors, const Strategy& strategy);

}  // namespace trainctl
