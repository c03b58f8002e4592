#pragma once

#include "core/data_identity.h"

namespace trainctl {

/// Gives each key its `sequence_part`. Rounding, rescaling or rewording may change all of a sample's inputs, but they
/// leave the targets in their order, and a few dozen of those are as telling as the inputs were.
void add_sequence_parts(DataIdentity& identity);

}  // namespace trainctl
