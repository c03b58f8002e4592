#pragma once

#include "core/model.h"
#include "core/target_info.h"

namespace trainctl {

// A regressor learns standardised targets, while in `transformers` its last layer gives them in their own units.

void give_head_own_units(const Model& model, const TargetInfo& target);
void standardise_head(const Model& model, const TargetInfo& target);

}  // namespace trainctl
