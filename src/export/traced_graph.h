#pragma once

#include "base/assets.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

struct Model;

inline constexpr const char* traced_graph_file = "graph.json";
inline constexpr const char* traced_constants_file = "constants.safetensors";

/// Whether it came from `torch.export`, still computes what its graph does, and predicts the targets.
bool has_traced_graph(const Model& model);

/// What python/traced_network.py runs: the graph for evaluation, and those of its tensors that `weights` lacks.
Assets traced_graph_files(const Model& model, const StoredTensors& weights);

}  // namespace trainctl
