#pragma once

#include "core/model.h"

namespace trainctl {

/// Gives every rank what all have measured together. It is a collective.
void merge_over_ranks(Tally& tally);

}  // namespace trainctl
