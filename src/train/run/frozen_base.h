#pragma once

#include "checkpoint/save_settings.h"
#include "core/model.h"
#include "remote/base_weights.h"

namespace trainctl {

/// Which of a run's tensors its checkpoints leave to the pretrained weights that they came from.
class FrozenBase {
 public:
  FrozenBase() = default;
  /// `tensors` are all of the model's, with their starting values, and not yet filled. A collective.
  FrozenBase(const SaveSettings& settings, const Model& model, const TensorStore& tensors);

  /// The model's assets, which name the base only if something is left to it.
  Assets assets_of(const Model& model) const;
  /// Whether it has the base's values at this moment. A frozen parameter keeps them, and a buffer may change.
  bool holds(const StoreEntry& entry) const;

 private:
  BaseWeights base_;
};

}  // namespace trainctl
