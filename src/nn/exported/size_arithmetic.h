#pragma once

#include "core/layer.h"
#include "io/torch_export/exported_graph.h"

namespace trainctl {

/// Whether it is one of the Python operators with which an exported graph works out sizes.
bool is_size_arithmetic(const std::string& target);

/// Lists the edges that it reads in `inputs`. Throws BadValue if the node does not suit its operator.
LayerPtr make_size_arithmetic(const GraphNode& node, std::vector<std::string>& inputs);

/// A number as it travels on an edge. Like a Python number, it does not widen the tensors that it meets.
Tensor number_tensor(const at::Scalar& number);

}  // namespace trainctl
