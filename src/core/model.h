#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/layer.h"
#include "core/metrics.h"

namespace trainctl {

/// What a model is trained for. Everything is a sum, divided once by the caller, so that batch sizes do not matter.
class Objective {
 public:
  virtual ~Objective() = default;

  /// How many terms `summed_loss` adds up.
  virtual std::int64_t count_targets(const Batch& batch) const = 0;
  virtual Tensor summed_loss(const Tensors& outputs, const Batch& batch) const = 0;
  virtual void tally(const Tensors& outputs, const Batch& batch, Numbers& sums) const = 0;
  virtual Metrics metrics(const Numbers& sums) const = 0;
  /// The metrics that `compute_training_metrics` reports.
  virtual std::vector<std::string> training_metric_names() const = 0;
};

/// A parameter or buffer under the name that Python's `state_dict` gives it.
struct StoreEntry {
  std::string name;
  Tensor tensor;
  std::vector<std::string> aliases;  ///< Its other names, if layers share it.
};

using TensorStore = std::vector<StoreEntry>;

/// Every tensor of the tree, once.
TensorStore gather_tensors(Layer& root);
std::int64_t count_parameters(const TensorStore& store);

struct Model {
  LayerPtr root;
  std::unique_ptr<Objective> objective;

  Tensors forward(const Batch& batch, Mode mode, RandomKey key = {}) const {
    return root->forward(batch.inputs, {.mode = mode, .key = key, .side = &batch.side});
  }
};

}  // namespace trainctl
