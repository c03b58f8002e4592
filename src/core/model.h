#pragma once

#include <c10/util/accumulate.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/assets.h"
#include "core/layer.h"
#include "core/metrics.h"
#include "core/named_output.h"
#include "core/objective.h"
#include "core/row_shard.h"
#include "core/tensor_source.h"

namespace trainctl {

/// What a rank holds of a tensor, and in which type.
struct TensorPlacement {
  bool is_held = true;  ///< False on the other stages of a pipeline.
  /// The rows that the rank updates, and keeps the optimizer's state of.
  RowShard shard;
  /// Whether it holds only those, as under ZeRO stage 3.
  bool is_sliced = false;
  /// Whether it is frozen for the whole run.
  bool is_frozen = false;
  /// For a frozen matrix whose layers take fewer bits: the format that is asked for. Float32 keeps all its bits.
  std::optional<at::ScalarType> format;
  bool is_transposed = false;  ///< Stored as [inputs, outputs].

  RowShard held_rows() const { return is_sliced ? shard : RowShard(); }
};

/// A parameter or buffer under the name that Python's `state_dict` gives it.
struct StoreEntry {
  std::string name;
  Tensor tensor;
  std::vector<std::string> aliases;  ///< Its other names, if layers share it.
  bool in_state_dict = true;
  bool is_parameter = false;        ///< Even once it is frozen.
  std::vector<std::int64_t> shape;  ///< Of the whole tensor, whatever is held of it.
  TensorPlacement placement;
  /// Its exact values, if `tensor` has rounded ones and checkpoints need them.
  TensorSource original;

  std::int64_t numel() const { return c10::multiply_integers(shape); }
  std::vector<std::int64_t> held_shape() const { return placement.held_rows().shape_of(shape); }
  /// Whether a glob matches one of its names.
  bool is_named_by(const std::string& pattern) const;
};

using TensorStore = std::vector<StoreEntry>;

/// Every tensor of the tree, once.
TensorStore gather_tensors(Layer& root);
std::vector<Tensor> tensors_of(const TensorStore& store);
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
  /// All its outputs, if its objective takes them by name.
  NamedOutputs outputs;
  /// In training, the first output has the rows of so many members, one after the other, and the loss is their mean.
  std::int64_t ensemble_size = 1;
  std::optional<TransformersClass> transformers;
  bool has_pretrained_weights = false;
  /// How many layers algorithms have changed, by metric.
  Metrics surgery;
  /// Whether they have made it differ from the library's class that its config names.
  bool has_own_architecture = false;

  at::Device device = at::kCPU;
  at::ScalarType lower_type = at::kFloat;  ///< What autocast computes in. float32 is for none.

  /// The last step of the root, if it turns rows into the logits of a large vocabulary.
  Layer* language_head = nullptr;

  /// Whether `forward_for_loss` stops before the language head, so that the logits never exist all at once.
  bool defers_logits() const { return language_head != nullptr && objective && objective->scores_each_token(); }
  /// The outputs as `summed_loss` and `score` take them.
  Tensors forward_for_loss(const Batch& batch, Mode mode, RandomKey key = {}) const;
  Context context_for_loss(const Batch& batch, Mode mode, RandomKey key = {}) const;
  /// The objective's, over the batch's blend of targets.
  Tensor summed_loss(const Tensors& outputs, const Batch& batch, RandomKey key = {}) const;
  /// The objective's `scalars`.
  Tensors scalars(const Tensors& outputs, const Batch& batch) const;
  /// Shows `metrics` the outputs, perhaps in several parts.
  void score(const Tensors& outputs, const Batch& batch, const std::function<void(const Scored&)>& metrics) const;
  /// Runs the language head on what came before it.
  Tensor reduce_logits(const Tensor& rows, Context context, const LogitReducer& reducer) const;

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
