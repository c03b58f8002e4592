#pragma once

#include <string>

namespace trainctl {

class Layer;

/// Python source whose class `Model` computes what `root` does, with the same names in its `state_dict`. Empty unless
/// `root` is a Graph of layers that all have a `python`. It must not have been fused.
std::string python_module(const Layer& root);

}  // namespace trainctl
