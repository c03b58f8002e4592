#pragma once

#include "checkpoint/tensor_state.h"
#include "core/strategy.h"

namespace trainctl {

/// Puts this rank's part of a run's tensors into a checkpoint.
class StateCapture {
 public:
  /// With `copies`, what may change is copied, into the same memory each time, and training can go on while the
  /// checkpoint is written. Otherwise the checkpoint refers to the run's own tensors.
  StateCapture(const Strategy& strategy, bool copies) : strategy_(strategy), copies_(copies) {}

  bool copies() const { return copies_; }

  /// Frozen weights are saved as they were before any rounding. This copies those from their source, which the user may
  /// change, to a file that loses the name `scratch` once it is written.
  void keep_originals(TensorStore& model, const fs::path& scratch);

  /// Of those in the base, it stores only other names.
  void store_model(const TensorStore& model, const std::function<bool(const StoreEntry&)>& is_in_base,
                   Checkpoint& checkpoint);
  void store_optimizer(const Optimizer& optimizer, const TensorStore& model, Checkpoint& checkpoint);
  void store_algorithms(const AlgorithmTensors& algorithms, const TensorStore& model, Checkpoint& checkpoint);

 private:
  void store(const std::string& name, const Tensor& tensor, const RowShard& rows, Checkpoint& checkpoint);

  const Strategy& strategy_;
  bool copies_;
  NamedTensors memory_;
  StoredTensors originals_;
};

}  // namespace trainctl
