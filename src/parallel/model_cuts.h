#pragma once

#include "nn/graph.h"

namespace trainctl {

/// The same network without graphs inside it. Its steps have their dotted paths for names.
Graph flattened(Graph graph);

/// What each step of a flat graph costs, roughly in multiplications, from one pass over a sample.
std::vector<double> step_costs(Graph& flat, const Batch& sample);

/// Cuts a flat graph before each of `starts`. A part's inputs are all the edges that it or a later part still needs.
std::vector<Graph> cut_graph(Graph flat, const std::vector<std::size_t>& starts);

}  // namespace trainctl
