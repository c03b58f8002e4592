#pragma once

#include "data/holdout.h"
#include "train/evaluate.h"
#include "train/recipe.h"

namespace trainctl {

/// `stored` is a checkpoint's assets, or null.
ModelNeeds needs_of_model(const Recipe& recipe, const Assets* stored);

/// `train_dataset`, and the part of it that `val_fraction` holds out, if any.
Holdout open_training_data(const Recipe& recipe, const Opening& opening);

Loader build_training_loader(const Recipe& recipe, const DatasetPtr& dataset);

/// Opens the evaluation data, and checks that `model`, which was built for `trained_on`, can take it.
std::vector<Evaluator> build_evaluators(const Recipe& recipe, const DatasetPtr& held_out, const DataInfo& trained_on,
                                        const Model& model);

}  // namespace trainctl
