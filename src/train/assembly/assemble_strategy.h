#pragma once

#include <memory>

#include "core/dataset.h"
#include "core/strategy.h"
#include "data/loading/loader.h"
#include "recipe/recipe.h"

namespace trainctl {

/// Which part of each batch this rank takes.
BatchShare batch_share(const Recipe& recipe);

/// For the fused model in `state`. It is a collective.
std::unique_ptr<Strategy> build_strategy(const Recipe& recipe, State& state, const Dataset& training_data);

}  // namespace trainctl
