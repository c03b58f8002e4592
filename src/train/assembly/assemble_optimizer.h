#pragma once

#include "core/model.h"
#include "core/optimizer.h"
#include "core/strategy.h"
#include "optim/parameter.h"
#include "recipe/recipe.h"

namespace trainctl {

/// Those that `freeze` names and, unless `trained` is empty, those that it does not.
TensorStore frozen_parameters(const Recipe& recipe, const TensorStore& tensors,
                              const std::vector<std::string>& trained);
/// Freezes those, and throws if that leaves nothing to train.
void freeze_parameters(const Recipe& recipe, const TensorStore& tensors, const std::vector<std::string>& trained);

/// For this rank's share of `trained`, with their `param_groups`.
std::unique_ptr<Optimizer> build_optimizer(const Recipe& recipe, const TensorStore& tensors,
                                           const std::vector<Parameter>& trained, const Strategy& strategy);

}  // namespace trainctl
