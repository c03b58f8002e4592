#pragma once

#include "train/assembly/run_data.h"
#include "train/evaluate.h"

namespace trainctl {

Loader build_training_loader(const Recipe& recipe, const DatasetPtr& dataset);

/// Checks that `model`, which was built for `data.info`, can take the evaluation data.
std::vector<Evaluator> build_evaluators(const Recipe& recipe, const RunData& data, const Model& model);

}  // namespace trainctl
