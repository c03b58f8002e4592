#pragma once

#include "core/model.h"
#include "core/optimizer.h"
#include "core/strategy.h"
#include "optim/parameter.h"
#include "recipe/recipe.h"

namespace trainctl {

/// Those that `freeze` names and, unless `trained` is empty, those that it does not.
void freeze_parameters(const Recipe& recipe, const TensorStore& tensors, const std::vector<std::string>& trained);

/// For those of `trained` that `strategy` gives to this rank, with their `param_groups`.
std::unique_ptr<Optimizer> build_optimizer(const Recipe& recipe, const TensorStore& tensors,
                                           const std::vector<Parameter>& trained, const Strategy& strategy);

}  // namespace trainctl
