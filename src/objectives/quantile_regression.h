#pragma once

#include "core/objective.h"
#include "core/target_info.h"

namespace trainctl {

/// The model gives each of these quantiles of one target, and learns them by the pinball loss (Koenker and Bassett,
/// 1978). They are in rising order, and 0.5 is among them.
std::unique_ptr<Objective> quantile_regression(TargetInfo target, std::vector<double> quantiles);

}  // namespace trainctl
