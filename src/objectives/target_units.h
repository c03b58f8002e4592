#pragma once

#include "core/batch.h"
#include "core/target_info.h"

namespace trainctl {

// A model learns a numeric target standardised, and perhaps transformed. Metrics and predictions are in its own units.

/// A batch's targets as the model is to give them.
Tensor learnt_values(const Tensor& targets, const TargetInfo& target);
/// The model's values in the target's own units, as doubles.
Tensor in_own_units(const Tensor& values, const TargetInfo& target);

/// The model's values in the units of a batch's targets, and the factor from those to the target's own.
Tensor in_units_of_batch(const Tensor& values, const TargetInfo& target);
double scale_of_batch(const TargetInfo& target);

/// How many a prediction is written with.
int digits_for(const TargetInfo& target);

}  // namespace trainctl
