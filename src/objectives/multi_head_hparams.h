#pragma once

#include "objectives/objective_hparams.h"

namespace trainctl {

/// A `multi_head` that gives each target a head with this objective.
std::shared_ptr<const ObjectiveHparams> head_for_each_target(const Selection::Entry& objective);

}  // namespace trainctl
