#pragma once

#include "core/layer.h"
#include "distributed/comm/group.h"

namespace trainctl {

/// Makes the model's batch norms take their statistics over all ranks of the group. Returns how many there are.
int synchronise_batch_norms(Layer& root, const dist::Group& group);

}  // namespace trainctl
