#pragma once

#include "checkpoint/checkpoint.h"
#include "core/model.h"
#include "core/optimizer.h"

namespace trainctl {

/// What algorithms keep for the model's tensors, by the algorithms' names.
using AlgorithmTensors = std::map<std::string, NamedTensors>;

/// Of a key of the optimizer's state, which is `<parameter>.<slot>`.
inline std::string parameter_of(const std::string& key) { return key.substr(0, key.rfind('.')); }

/// Each entry's placement, by its name.
std::map<std::string, TensorPlacement> placements_of(const TensorStore& model);

struct RestoreOptions {
  /// Whether stored tensors that the model lacks are an error. Missing ones always are.
  bool strict = true;
  /// Whether to leave the tensors alone that a `state_dict` would not hold.
  bool state_dict_only = false;
  /// Patterns of names that are left out, on both sides.
  std::vector<std::string> ignored;
  /// Which of the model's tensors need not be stored. Null for none.
  bool (*is_optional)(const std::string& name) = nullptr;
};

// A tensor that is only declared takes the checkpoint as its source, and reads nothing yet.

/// Gives the model the stored weights.
void restore_model(const Checkpoint& checkpoint, const std::string& name, const TensorStore& model,
                   const RestoreOptions& options = {});

/// An optimizer that `is_shard` has only some of the stored state.
void restore_optimizer(const Checkpoint& checkpoint, const std::string& name, const Optimizer& optimizer,
                       const TensorStore& model, bool is_shard);

/// Those of an algorithm that the checkpoint knows nothing of stay as they are.
void restore_algorithms(const Checkpoint& checkpoint, const std::string& name, const AlgorithmTensors& algorithms,
                        const TensorStore& model);

/// Puts the values that `algorithm` kept in the place of the stored weights.
void adopt_average(Checkpoint& checkpoint, const std::string& algorithm);

/// Gives the model's tensors the values that `algorithm` kept for them.
void restore_from_algorithm(const Checkpoint& checkpoint, const std::string& name, const std::string& algorithm,
                            const TensorStore& model);

}  // namespace trainctl
