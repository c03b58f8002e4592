#pragma once

#include "core/tensor_source.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

/// A linear layer or a convolution, plus a low-rank adapter (LoRA; Hu and others, 2021).
class LoraLayer final : public Layer {
 public:
  /// The change is `scale` times `up` times `down`. The two have the names and shapes that PEFT gives them.
  struct Adapter {
    Tensor down;
    Tensor up;
    double scale = 1;
    double dropout = 0;
  };

  static bool can_adapt(const Layer& layer);

  /// An adapter that changes nothing yet.
  static Adapter new_adapter(const AffineLayer& base, std::int64_t rank, RandomKey key);

  LoraLayer(LayerPtr base, const Adapter& adapter);

  const AffineLayer& base() const { return static_cast<const AffineLayer&>(*base_); }

  /// What the adapter adds to the weight, in that one's layout.
  TensorSource change() const;
  void fold() override;

  std::string kind() const override { return base_->kind() + " + lora"; }
  std::string python() const override { return base_->python(); }
  bool multiplies_input() const override { return base_->multiplies_input(); }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;

 private:
  LayerPtr base_;
  Adapter adapter_;
  Dropout dropout_;
  LayerPtr down_;
  LayerPtr up_;
};

inline bool is_adapter_weight(std::string_view name) {
  return name.ends_with("lora_A.weight") || name.ends_with("lora_B.weight");
}

}  // namespace trainctl
