#include "optim/parameter.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "nn/layers/lora_layer.h"

namespace trainctl {
namespace {

/// A layer's tensors that its input is multiplied by, or looked up in.
struct WeightedLayer {
  const Layer* layer;
  std::string operation;  ///< Its kind, without what was fused into it. For an exported model, the operator's name.
  std::vector<OwnTensor> weights;

  bool is_convolution() const { return operation.starts_with("conv"); }
  bool is_embedding() const { return operation.starts_with("embedding"); }
  bool is_product() const {
    return is_convolution() || is_among(operation, {"linear", "attention", "addmm", "mm", "matmul", "einsum", "lstm",
                                                    "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell"});
  }
};

/// In the order in which they run.
std::vector<WeightedLayer> weighted_layers(Layer& root) {
  std::vector<WeightedLayer> layers;
  for (const Child& child : all_layers(root)) {
    WeightedLayer layer{child.layer, split(child.layer->kind(), " ")[0], child.layer->tensors()};
    std::erase_if(layer.weights, [](const OwnTensor& own) { return !own.tensor.defined() || own.tensor.dim() < 2; });
    if (!layer.weights.empty() && (layer.is_product() || layer.is_embedding())) layers.push_back(std::move(layer));
  }
  return layers;
}

bool is_stored_transposed(const Layer& layer, const OwnTensor& weight) {
  // These are the right operands of `addmm`, `mm` and `matmul`.
  if (is_among(weight.name, {"mat2", "other"})) return true;
  const auto* adapted = dynamic_cast<const LoraLayer*>(&layer);
  const auto* affine = adapted != nullptr ? &adapted->base() : dynamic_cast<const AffineLayer*>(&layer);
  return affine != nullptr && affine->is_transposed && weight.tensor.is_same(affine->weight);
}

/// What the layers that share a tensor do with it.
struct WeightUse {
  bool is_at_an_end = false;
  bool is_transposed = false;
};

std::map<const void*, WeightUse> weight_uses(Layer& root) {
  const std::vector<WeightedLayer> layers = weighted_layers(root);
  std::map<const void*, WeightUse> uses;
  for (const WeightedLayer& layer : layers) {
    // A first convolution embeds the image, as a ViT's patches show.
    const bool embeds = layer.is_embedding() || (&layer == &layers.front() && layer.is_convolution());
    const bool is_output_layer = &layer == &layers.back();
    for (const OwnTensor& weight : layer.weights) {
      WeightUse& use = uses[weight.tensor.unsafeGetTensorImpl()];
      use.is_at_an_end = use.is_at_an_end || embeds || is_output_layer;
      use.is_transposed = weight.tensor.dim() == 2 && is_stored_transposed(*layer.layer, weight);
    }
  }
  return uses;
}

}  // namespace

std::vector<Parameter> trained_parameters(const Model& model) {
  const std::map<const void*, WeightUse> uses = weight_uses(*model.root);
  std::vector<Parameter> parameters;
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    if (!entry.tensor.requires_grad()) continue;
    Parameter& parameter = parameters.emplace_back(entry.name, entry.tensor);
    const auto use = uses.find(entry.tensor.unsafeGetTensorImpl());
    if (use == uses.end()) continue;
    const bool is_head = std::ranges::any_of(model.heads, [&](const auto& head) { return entry.is_named_by(head); });
    parameter.is_hidden_weight = !use->second.is_at_an_end && !is_head;
    parameter.is_transposed = use->second.is_transposed;
  }
  return parameters;
}

}  // namespace trainctl
