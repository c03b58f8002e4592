#include "nn/layers/lora_layer.h"

#include <ATen/core/grad_mode.h>

#include <cmath>

#include "kernels/random_fill.h"

namespace trainctl {

bool LoraLayer::can_adapt(const Layer& layer) {
  return dynamic_cast<const Linear*>(&layer) != nullptr || dynamic_cast<const Conv2d*>(&layer) != nullptr;
}

LoraLayer::Adapter LoraLayer::new_adapter(const AffineLayer& base, std::int64_t rank, RandomKey key) {
  std::vector<std::int64_t> down_shape = base.matrix().sizes().vec();
  std::vector<std::int64_t> up_shape = {std::exchange(down_shape[0], rank), rank};
  up_shape.resize(down_shape.size(), 1);
  Adapter adapter{new_parameter(down_shape), new_parameter(up_shape)};
  const double bound = 1 / std::sqrt(base.fan_in());
  kernels::fill_uniform(adapter.down, key, -bound, bound);
  adapter.up.tensor_data().zero_();
  return adapter;
}

LoraLayer::LoraLayer(LayerPtr base, const Adapter& adapter)
    : base_(std::move(base)), adapter_(adapter), dropout_(adapter.dropout) {
  if (const auto* convolution = dynamic_cast<const Conv2d*>(base_.get())) {
    down_ = std::make_unique<Conv2d>(adapter.down, Tensor(), convolution->geometry);
    up_ = std::make_unique<Conv2d>(adapter.up, Tensor(), kernels::ConvGeometry{});
  } else {
    down_ = std::make_unique<Linear>(adapter.down, Tensor());
    up_ = std::make_unique<Linear>(adapter.up, Tensor());
  }
}

void LoraLayer::fold() {
  const at::NoGradGuard no_grad;
  const Tensor weight = base().matrix();
  weight.add_(adapter_.up.flatten(1).mm(adapter_.down.flatten(1)).view(weight.sizes()), adapter_.scale);
  adapter_.up.zero_();
}

Tensors LoraLayer::forward(const Tensors& inputs, const Context& context) {
  const Tensor narrow = down_->forward(dropout_.forward(inputs, context), context)[0];
  return {base_->forward(inputs, context)[0].add(up_->forward({narrow.mul(adapter_.scale)}, context)[0])};
}

std::vector<OwnTensor> LoraLayer::tensors() const {
  std::vector<OwnTensor> all = base_->tensors();
  all.insert(all.end(), {{"lora_A.weight", adapter_.down}, {"lora_B.weight", adapter_.up}});
  return all;
}

}  // namespace trainctl
