#pragma once

#include "io/torch_export/exported_graph.h"
#include "nn/graph.h"

namespace trainctl {

/// Throws BadValue, which names every operator that cannot be run.
void require_known_operators(const ExportedGraph& graph);

/// An exported graph as layers. What has a tuned kernel becomes the ordinary layer, so that fusion applies. The rest
/// are operator calls. `state` holds the model's tensors by name. Throws BadValue for what cannot be run.
Graph lift_graph(const ExportedGraph& exported, Mode mode, const NamedTensors& state);

}  // namespace trainctl
