#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/strategy.h"
#include "train/evaluate.h"
#include "train/recipe.h"

namespace trainctl {

/// The objects of a run, ready for the loop. They refer to the recipe, which must outlive them.
struct Assembly {
  State state;
  Hooks hooks;
  std::vector<Evaluator> evaluators;

  // For training only.
  std::optional<Loader> loader;
  std::optional<Schedule> schedule;
  std::unique_ptr<Strategy> strategy;
};

/// Claims the device and sets the process up. Returns the number of threads.
int prepare_device(const TrainerHparams& hparams);

/// Data, schedule, model and callbacks. The recipe must have a seed. Hooks may be added before `complete`.
Assembly assemble_for_training(const Recipe& recipe);
/// The same for a model that was built for `data`, reading only the evaluation data.
Assembly assemble_for_evaluation(const Recipe& recipe, const DataInfo& data);

/// Fires `init`, fuses the model as that leaves it, and gives a training run its optimizer.
void complete(Assembly& assembly, const TrainerHparams& hparams);

}  // namespace trainctl
