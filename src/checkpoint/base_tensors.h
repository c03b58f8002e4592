#pragma once

#include "checkpoint/checkpoint.h"
#include "remote/base_weights.h"

namespace trainctl {

/// The base, with only those of its tensors that the checkpoint lacks. Nothing if it lacks none.
std::optional<BaseWeights> left_to_base(const Checkpoint& checkpoint, const std::string& name);

/// Makes the checkpoint whole. Throws if the base is missing, or is not what the run started from.
void add_base_tensors(Checkpoint& checkpoint, const std::string& name, bool may_download = false);

}  // namespace trainctl
