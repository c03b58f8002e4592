#pragma once

#include "train/assembly/assemble.h"

namespace trainctl {

/// Applies every algorithm's surgery. With `reports`, it warns of each that found nothing to act on.
void rewrite_model(const Recipe& recipe, Model& model, bool reports);

/// What the algorithms do to training samples as they are loaded; null for nothing.
SampleTransform sample_transforms(const Recipe& recipe, const DataInfo& data);

/// Adds the algorithms that act at events. The assembly has its loader, its schedule and its model.
void add_algorithms(Assembly& assembly, const Recipe& recipe);

}  // namespace trainctl
