#pragma once

#include "core/model.h"
#include "parallel/gradient_shards.h"

namespace trainctl {

/// ZeRO stage 3 (Rajbhandari and others, 2020). Between passes, each matrix holds only this rank's rows, so optimizers
/// and algorithms work on those. The model is cut into units, each a block or a layer. A unit's matrices are gathered
/// while the unit before it computes, are freed when it is done, and come back for its backward pass.
class GatheredWeights {
 public:
  /// Wraps the model's units. It must outlive their use.
  GatheredWeights(Model& model, const TensorStore& tensors, dist::Group group, GradientShards& gradients);
  GatheredWeights(GatheredWeights&&) = delete;
  ~GatheredWeights();

  /// Called after each backward pass.
  void finish_pass();

 private:
  class Unit;
  class Gathering;

  /// The unit's matrices for a forward pass. It starts to gather those of the next.
  std::shared_ptr<Gathering> for_forward(std::size_t unit);
  /// Waits for these, and starts on those that backward needs next.
  void for_backward(Gathering& gathering);

  dist::Group group_;
  GradientShards& gradients_;
  std::vector<Unit*> units_;
  std::shared_ptr<Gathering> ahead_;
  std::vector<std::shared_ptr<Gathering>> awaiting_backward_;  ///< In the order of their forward passes.
};

/// The layers that become units, in the order in which they run.
std::vector<LayerPtr*> unit_layers(Layer& root);

}  // namespace trainctl
