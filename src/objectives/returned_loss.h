#pragma once

#include "core/model.h"
#include "core/target_info.h"

namespace trainctl {

/// Makes the loss that a model returns its objective, or a part of it. The objective so far then reads the first
/// output, for predictions and further metrics. It is null if that output does not stand for the targets.
void adopt_returned_loss(Model& model, const TargetInfo& target);

}  // namespace trainctl
