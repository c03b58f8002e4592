#pragma once

#include "core/layer.h"
#include "io/torch_export/exported_graph.h"

namespace trainctl {

/// What the schema of a node's operator says about it.
struct OperatorTraits {
  std::string refusal;               ///< Why it cannot be run; empty if it can.
  std::vector<std::string> written;  ///< The arguments that it changes in place.
  bool may_alias = false;            ///< Whether a result may share memory with an argument.
};

OperatorTraits traits_of(const GraphNode& node);

/// A layer that calls one of LibTorch's tensor operators through the dispatcher. Edges that are among `held` are built
/// in, under their arguments' names. The others become its inputs, and are listed in `inputs`. Numbers travel on edges
/// as tensors without dimensions. Throws BadValue if the arguments do not suit the operator.
LayerPtr make_operator_call(const GraphNode& node, const NamedTensors& held, std::vector<std::string>& inputs);

/// Autocast would round a mask's lowest float32 to minus infinity, and attention treats a row of those otherwise.
Tensor saturated_attention_mask(const Tensor& mask, at::Device device);

/// Turns such a call of a batch or instance norm into the call that evaluation makes.
void use_running_statistics(Layer& call);

}  // namespace trainctl
