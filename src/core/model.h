#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/assets.h"
#include "core/confusion.h"
#include "core/layer.h"
#include "core/metrics.h"

namespace trainctl {

/// What has been measured on some data so far.
struct Tally {
  std::vector<std::string>
      wanted;  ///< The metrics to give. Those that are not sums make it keep every sample's result.
  Numbers sums;
  std::vector<std::int64_t> labels;
  std::vector<std::int64_t> predicted;
  /// Sample after sample: the probability of each class, or the predicted value and then the true one.
  std::vector<float> values;
  bool counts_confusions = false;
  ConfusionCounts confusions;       ///< Empty unless the objective has classes, and not too many.
  std::int64_t positive_class = 1;  ///< Of two.

  bool wants_baseline = false;
  std::vector<double> by_output;  ///< Sums for each class or value. A rank that has seen no outputs has none.
  std::vector<float> targets;     ///< Values, for a baseline that is their median.
};

/// What a model is trained for. Everything is a sum, divided once by the caller, so that batch sizes do not matter.
class Objective {
 public:
  virtual ~Objective() = default;

  /// What `summed_loss` is divided by: the number of its terms, or their total weight.
  virtual double count_targets(const Batch& batch) const = 0;
  virtual Tensor summed_loss(const Tensors& outputs, const Batch& batch) const = 0;
  /// Each class's probability along the last dimension, or values in the target's own units.
  virtual Tensor predictions(const Tensors& outputs) const = 0;

  virtual std::vector<std::string> metric_names() const = 0;
  virtual void tally(const Tensors& outputs, const Batch& batch, Tally& tally) const = 0;
  virtual double metric(std::string_view name, const Tally& tally) const = 0;
  /// The metric for the best guess that is the same for every sample; NaN if there is none.
  virtual double baseline(std::string_view name, const Tally& tally) const = 0;
  /// The metrics that `compute_training_metrics` reports. They need only the sums.
  virtual std::vector<std::string> training_metric_names() const = 0;
};

/// A parameter or buffer under the name that Python's `state_dict` gives it.
struct StoreEntry {
  std::string name;
  Tensor tensor;
  std::vector<std::string> aliases;  ///< Its other names, if layers share it.
  bool in_state_dict = true;
  bool is_parameter = false;  ///< Even once it is frozen.

  /// Whether a glob matches one of its names.
  bool is_named_by(const std::string& pattern) const;
};

using TensorStore = std::vector<StoreEntry>;

/// Every tensor of the tree, once.
TensorStore gather_tensors(Layer& root);
std::int64_t count_parameters(const TensorStore& store);

struct Model {
  LayerPtr root;
  std::unique_ptr<Objective> objective;
  std::int64_t num_classes = 0;
  Assets assets;
  /// Patterns of the only parameters that are trained. Empty for all.
  std::vector<std::string> trained;
  /// Layers that pretrained weights may lack. Adapters leave them to be trained in full.
  std::vector<std::string> heads;
  bool has_pretrained_weights = false;
  /// How many layers algorithms have changed, by metric.
  Metrics surgery;
  /// Whether they have made it differ from the library's class that its config names.
  bool has_own_architecture = false;

  at::Device device = at::kCPU;
  at::ScalarType lower_type = at::kFloat;  ///< What autocast computes in. float32 is for none.

  /// The objective's, over the batch's blend of targets.
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const;

  /// The outputs are never of a lower type.
  Tensors forward(const Batch& batch, Mode mode, RandomKey key = {}) const;
  /// Runs the root, or a part that was cut out of it, in the model's precision.
  Tensors run(Layer& part, Tensors inputs, const Context& context) const;

  Context context_for(const Batch& batch, Mode mode, RandomKey key = {}) const {
    return {.mode = mode,
            .key = key,
            .device = device,
            .side = &batch.side,
            .targets = &batch.targets,
            .is_padding = batch.is_padding};
  }
};

}  // namespace trainctl
