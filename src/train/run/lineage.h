#pragma once

#include "checkpoint/checkpoint.h"
#include "data/dataset_hparams.h"
#include "recipe/recipe.h"

namespace trainctl {

/// The samples that a checkpoint's weights have seen. Nothing for weights from elsewhere.
///
/// Format 1 does not list them, so its split is made again: of the files that its recipe names, or else of `data`,
/// which is the `train_dataset` of `recipe`, and may be null. If neither is what it was, the result says that the
/// samples are unknown. `opening` has the checkpoint's preprocessing.
std::optional<Provenance> lineage_of(const Checkpoint& checkpoint, const std::string& name, const Recipe& recipe,
                                     const DatasetPtr& data, const Opening& opening);

}  // namespace trainctl
