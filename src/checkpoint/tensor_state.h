#pragma once

#include "checkpoint/checkpoint.h"
#include "core/model.h"
#include "core/optimizer.h"
#include "core/strategy.h"

namespace trainctl {

void store_tensor(const Tensor& tensor, StoredTensor& stored);

/// Copies the model's tensors, and the optimizer's if there is one, into `checkpoint`, reusing the memory that it has.
void store_tensors(const TensorStore& model, const Optimizer* optimizer, Checkpoint& checkpoint);

/// The same for the part of them that `strategy` has this rank save. Of those in the base, it stores only other names.
void store_share(const TensorStore& model, const Optimizer* optimizer, const Strategy& strategy,
                 const std::function<bool(const StoreEntry&)>& is_in_base, Checkpoint& checkpoint);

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

/// Copies the stored weights into the model.
void restore_model(const Checkpoint& checkpoint, const std::string& name, const TensorStore& model,
                   const RestoreOptions& options = {});

/// An optimizer that `is_shard` has only some of the stored state.
void restore_optimizer(const Checkpoint& checkpoint, const std::string& name, const Optimizer& optimizer,
                       bool is_shard = false);

/// What algorithms keep for the model's tensors, by the algorithms' names.
using AlgorithmTensors = std::map<std::string, NamedTensors>;

/// Copies those that belong to the tensors that `strategy` has this rank save.
void store_algorithms(const AlgorithmTensors& algorithms, const TensorStore& model, const Strategy& strategy,
                      Checkpoint& checkpoint);

/// Those of an algorithm that the checkpoint knows nothing of stay as they are.
void restore_algorithms(const Checkpoint& checkpoint, const std::string& name, const AlgorithmTensors& algorithms);

/// Puts the values that `algorithm` kept in the place of the stored weights.
void adopt_average(Checkpoint& checkpoint, const std::string& algorithm);

/// Gives the model's tensors the values that `algorithm` kept for them.
void restore_from_algorithm(const Checkpoint& checkpoint, const std::string& name, const std::string& algorithm,
                            const TensorStore& model);

}  // namespace trainctl
