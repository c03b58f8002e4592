#include "nn/passes/frozen_formats.h"

#include <map>

#include "base/error.h"
#include "kernels/frozen_linear.h"
#include "nn/layers/lora_layer.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {

namespace {

/// What the layers that hold a matrix do with it.
struct MatrixUse {
  bool takes_16_bits = true;
  /// Embeddings and heads are not, as in QLoRA: they are a small part of a large model, and the most sensitive.
  bool may_be_quantized = true;
  bool is_transposed = false;
};

const Linear* linear_in(const Layer& layer) {
  const auto* adapted = dynamic_cast<const LoraLayer*>(&layer);
  return dynamic_cast<const Linear*>(adapted != nullptr ? &adapted->base() : &layer);
}

std::map<const void*, MatrixUse> matrix_uses(Layer& root) {
  std::map<const void*, MatrixUse> uses;
  MatrixUse* last = nullptr;
  for (const Child& child : all_layers(root)) {
    const Linear* linear = linear_in(*child.layer);
    const bool is_embedding = dynamic_cast<const Embedding*>(child.layer) != nullptr;
    for (const OwnTensor& own : child.layer->tensors()) {
      if (!own.tensor.defined()) continue;
      MatrixUse& use = uses[own.tensor.unsafeGetTensorImpl()];
      if (linear != nullptr && own.tensor.is_same(linear->weight)) {
        use.is_transposed = linear->is_transposed;
        last = &use;
      } else {
        use.takes_16_bits = use.takes_16_bits && is_embedding;
        use.may_be_quantized = false;
      }
    }
  }
  if (last != nullptr) last->may_be_quantized = false;
  return uses;
}

at::ScalarType format_for(FrozenDtype wanted, const MatrixUse& use) {
  if (wanted == FrozenDtype::bf16 || !use.may_be_quantized) return at::kBFloat16;
  return wanted == FrozenDtype::int8 ? kernels::int8_rows : kernels::nf4_rows;
}

}  // namespace

void choose_frozen_formats(const Model& model, TensorStore& tensors, std::optional<FrozenDtype> wanted) {
  for (StoreEntry& entry : tensors) entry.placement.is_frozen = entry.is_parameter && !entry.tensor.requires_grad();
  if (wanted == FrozenDtype::fp32) return;
  if (model.root->names_all_tensors()) {
    if (wanted) throw BadKey("", "an exported model runs in the types that it was exported with; remove this key");
    return;
  }
  const std::map<const void*, MatrixUse> uses = matrix_uses(*model.root);
  bool has_effect = false;
  for (StoreEntry& entry : tensors) {
    const MatrixUse& use = uses.at(entry.tensor.unsafeGetTensorImpl());
    if (!entry.placement.is_frozen || !use.takes_16_bits) continue;
    entry.placement.format = wanted ? format_for(*wanted, use) : at::kFloat;
    entry.placement.is_transposed = use.is_transposed;
    has_effect = has_effect || wanted == FrozenDtype::bf16 || use.may_be_quantized;
  }
  if (wanted && !has_effect) {
    throw BadKey("",
                 "has no effect, since it is for linear layers before the last, and none is frozen; remove this key, "
                 "or if the model has such layers, add lora or freeze");
  }
}

}  // namespace trainctl
