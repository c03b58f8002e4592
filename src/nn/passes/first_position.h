#pragma once

#include "nn/graph.h"

namespace trainctl {

/// A classifier that reads only the first position needs no other once the last attention has mixed them. This picks
/// that position there, which spares the last block three quarters of its products.
void hoist_first_position(Graph& graph);

}  // namespace trainctl
