#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/assets.h"
#include "core/layer.h"
#include "core/metrics.h"
#include "core/objective.h"

namespace trainctl {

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

/// What an export must know of a model that is a class of `transformers`.
struct TransformersClass {
  std::string source;  ///< A folder or a Hub id, with its revision. Empty for a model from a config.
  bool is_pretrained = false;
  bool has_changed_config = false;  ///< So that the source's weights give other outputs.
  std::string peft_task;
  std::string output_layer;  ///< Of a classifier.
};

/// What a loss that the model computes itself, as its last output, is to its objective.
enum class OwnLossUse : std::uint8_t { none, added, whole };

struct Model {
  LayerPtr root;
  std::unique_ptr<Objective> objective;
  std::int64_t num_classes = 0;
  Assets assets;
  /// Patterns of the only parameters that are trained. Empty for all.
  std::vector<std::string> trained;
  /// Layers that pretrained weights may lack. Adapters leave them to be trained in full.
  std::vector<std::string> heads;
  OwnLossUse own_loss = OwnLossUse::none;
  std::optional<TransformersClass> transformers;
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
