#pragma once

#include <string>
#include <vector>

#include "core/model.h"
#include "distributed/comm/group.h"

namespace trainctl {

/// A trained tensor, as an optimizer sees it.
struct Parameter {
  std::string name;
  Tensor weights;
  /// The weight of a linear layer or a convolution that is neither an embedding nor a head.
  bool is_hidden_weight = false;
  /// Whether it is stored as [inputs, outputs], like the Conv1D of Hugging Face's GPT-2.
  bool is_transposed = false;
  /// Under ZeRO: the rows that this rank updates, and the ranks that have the others.
  RowShard shard;
  dist::Group ranks;

  Tensor own_weights() const { return shard.is_part() ? shard.of(weights.tensor_data()) : weights; }
  /// The parameter must have a gradient.
  Tensor own_gradient() const { return shard.of(weights.grad()); }
  /// Zeros, of the shape of those.
  Tensor new_state() const { return zeros_for(weights, shard.shape_of(weights.sizes())); }
};

/// The model's tensors that require a gradient. The model must not have been cut into stages yet.
std::vector<Parameter> trained_parameters(const Model& model);

}  // namespace trainctl
