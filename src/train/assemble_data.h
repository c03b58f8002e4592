#pragma once

#include <vector>

#include "data/holdout.h"
#include "train/evaluate.h"
#include "train/recipe.h"

namespace trainctl {

/// `train_dataset`, and the part of it that `val_fraction` holds out, if any.
Holdout open_training_data(const Recipe& recipe);

Loader build_training_loader(const Recipe& recipe, const DatasetPtr& dataset);

/// Opens the evaluation data, and checks that a model built for `trained_on` can take it.
std::vector<Evaluator> build_evaluators(const Recipe& recipe, const DatasetPtr& held_out, const DataInfo& trained_on);

}  // namespace trainctl
