#pragma once

#include "recipe/recipe.h"

namespace trainctl {

/// For a model that no run has fitted to data. Takes from `val_dataset` what training would have inferred: the column
/// of text, how the labels are written, and a length that a short text fills.
void fit_to_evaluation_data(DataInfo& data, const Recipe& recipe, const Assets& assets);

}  // namespace trainctl
