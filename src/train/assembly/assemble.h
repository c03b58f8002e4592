#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "core/strategy.h"
#include "train/assembly/ranks.h"
#include "train/assembly/run_data.h"
#include "train/evaluate.h"
#include "train/memory/activation_bytes.h"

namespace trainctl {

/// The objects of a run, ready for the loop. They refer to the recipe, which must outlive them.
struct Assembly {
  DataInfo data;  ///< What the model is built for.
  Provenance provenance;
  State state;
  Hooks hooks;
  std::vector<Evaluator> evaluators;
  std::unique_ptr<Strategy> strategy;

  // For training only.
  std::optional<Loader> loader;
  std::optional<Schedule> schedule;
  /// Nothing if they cannot matter, and were not measured.
  std::optional<ActivationBytes> activations;
};

/// Its matrices are only declared.
Model build_model(const Recipe& recipe, const DataInfo& data, const ModelSources& sources);

/// Schedule, model and callbacks. The recipe must have a seed. Hooks may be added before `complete`.
Assembly assemble_for_training(const Recipe& recipe, const RunData& data, const Inheritance& from = {});
/// The same for a checkpoint's model.
Assembly assemble_for_evaluation(const Recipe& recipe, const RunData& data, Model model);

/// Fires `init`, fuses the model as that leaves it, and gives the run its strategy and its optimizer. Every tensor then
/// has its place. `planned` is for a dry run: the ranks whose memory it is to work out.
void complete(Assembly& assembly, const Recipe& recipe, std::optional<Ranks> planned = std::nullopt);

}  // namespace trainctl
