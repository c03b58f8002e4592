#pragma once

#include <string>
#include <vector>

#include "core/model.h"

namespace trainctl {

/// A trained tensor, as an optimizer sees it. It is always whole: ZeRO and pipelines share out tensors, not slices.
struct Parameter {
  std::string name;
  Tensor weights;
  /// The weight of a linear layer or a convolution that is neither an embedding nor a head.
  bool is_hidden_weight = false;
  /// Whether it is stored as [inputs, outputs], like the Conv1D of Hugging Face's GPT-2.
  bool is_transposed = false;
};

/// The model's tensors that require a gradient. The model must not have been cut into stages yet.
std::vector<Parameter> trained_parameters(const Model& model);

}  // namespace trainctl
