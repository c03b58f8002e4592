#include "nn/layers/lora_layer.h"

#include <cmath>

#include "kernels/frozen_linear.h"
#include "kernels/lora_linear.h"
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
  assign(adapter.up, zeros_source());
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

TensorSource LoraLayer::change() const {
  const Tensor up = materialized(adapter_.up).flatten(1).mul(adapter_.scale);
  const Tensor down = materialized(adapter_.down).flatten(1);
  const Tensor left = base().is_transposed ? down.t() : up;
  const Tensor right = base().is_transposed ? up.t() : down;
  return {at::kFloat, [left, right, width = right.size(1)](std::int64_t first, std::int64_t count) {
            const Tensor rows = left.slice(0, first / width, (first + count + width - 1) / width);
            return rows.mm(right).view(-1).narrow(0, first % width, count);
          }};
}

void LoraLayer::fold() {
  const Tensor& weight = base().weight;
  const auto merged = [before = source_of(weight), added = change()](std::int64_t first, std::int64_t count) {
    return added.read(first, count).add(before.read(first, count));
  };
  assign(weight, {at::kFloat, merged});
  assign(adapter_.up, zeros_source());
}

Tensors LoraLayer::forward(const Tensors& inputs, const Context& context) {
  const bool drops = adapter_.dropout > 0 && context.mode == Mode::train;
  if (!drops && !base().takes_images()) {
    const bool is_packed = kernels::is_quantized(base().weight.scalar_type());
    const kernels::LoraOperands operands{.input = inputs[0],
                                         .weight = is_packed ? base().weight : base().matrix(),
                                         .bias = base().bias,
                                         .down = adapter_.down,
                                         .up = adapter_.up,
                                         .scale = adapter_.scale};
    if (kernels::suits_lora_linear(operands)) return {kernels::lora_linear(operands)};
  }
  const Tensor narrow = down_->forward(dropout_.forward(inputs, context), context)[0];
  return {base_->forward(inputs, context)[0].add(up_->forward({narrow.mul(adapter_.scale)}, context)[0])};
}

std::vector<OwnTensor> LoraLayer::tensors() const {
  std::vector<OwnTensor> all = base_->tensors();
  all.insert(all.end(), {{"lora_A.weight", adapter_.down}, {"lora_B.weight", adapter_.up}});
  return all;
}

}  // namespace trainctl
