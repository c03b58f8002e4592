#include "nn/layers/stateless_layers.h"

#include "kernels/cpu/pointwise/dropout.h"
#include "kernels/cpu/pool/average_pool.h"
#include "kernels/cpu/pool/max_pool.h"
#include "kernels/random_fill.h"
#include "nn/precision/operator_lists.h"

namespace trainctl {

Tensors Dropout::forward(const Tensors& inputs, const Context& context) {
  const double dropped = context.mode == Mode::train ? rate : 0;
  const Tensor residual = adds_residual ? inputs[1] : Tensor();
  if ((dropped > 0 || adds_residual) && kernels::suits_dropout(inputs[0], residual)) {
    return {kernels::dropout(inputs[0], residual, context.key, dropped)};
  }
  const Tensor thinned = [&] {
    const OperatorScope scope("dropout", inputs[0]);
    const Tensor x = scope.cast(inputs[0]);
    return dropped == 0 ? x : kernels::plain_dropout(x, context.key, dropped);
  }();
  return {adds_residual ? residual.add(thinned) : thinned};
}

Tensors MaxPool2d::forward(const Tensors& inputs, const Context& /*context*/) {
  return {kernels::max_pool(inputs[0], {kernel, stride, padding})};
}

Tensors DropPath::forward(const Tensors& inputs, const Context& context) {
  const Tensor& x = inputs[0];
  if (context.mode == Mode::eval || rate == 0) return {x};
  std::vector<std::int64_t> shape(x.sizes().size(), 1);
  shape[0] = x.size(0);
  return {x.mul(kernels::dropout_mask(shape, context.key, rate, x.device()).to(x.options()))};
}

Tensors AdaptiveAvgPool2d::forward(const Tensors& inputs, const Context& /*context*/) {
  return {kernels::adaptive_avg_pool(inputs[0], side)};
}

}  // namespace trainctl
