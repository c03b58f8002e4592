#include "nn/stateless_layers.h"

#include <ATen/ops/max_pool2d.h>

#include "kernels/pool.h"
#include "kernels/random_fill.h"
#include "nn/operator_lists.h"

namespace trainctl {

Tensors Dropout::forward(const Tensors& inputs, const Context& context) {
  const OperatorScope scope("dropout", inputs[0]);
  const Tensor x = scope.cast(inputs[0]);
  if (context.mode == Mode::eval || rate == 0) return {x};
  return {x.mul(kernels::dropout_mask(x.sizes(), context.key, rate, x.device()).to(x.options()))};
}

Tensors MaxPool2d::forward(const Tensors& inputs, const Context& /*context*/) {
  return {at::max_pool2d(inputs[0], {kernel, kernel}, {stride, stride}, {padding, padding})};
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
