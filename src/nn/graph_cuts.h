#pragma once

#include "nn/graph.h"

namespace trainctl {

/// The edges that the steps from `cut` on, or the graph's outputs, need of those before.
std::vector<std::string> edges_across(const Graph& graph, std::size_t cut);

}  // namespace trainctl
