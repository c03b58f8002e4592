#include "nn/weighted_layers.h"

#include <ATen/ops/zeros.h>

#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "kernels/cpu.h"
#include "kernels/linear.h"
#include "kernels/random_fill.h"

namespace trainctl {
namespace {

/// The tuned kernels trust their shapes, so each layer checks them first.
void require_shape(bool fits, const Layer& layer, const Tensor& input, const Tensor& weight) {
  if (fits) return;
  throw Error(ExitCode::bad_recipe, "model: a ", layer.kind(), " layer with weights of shape ",
              shape_text(weight.sizes()), " cannot take an input of shape ", shape_text(input.sizes()),
              "; choose a model that suits the data");
}

}  // namespace

Tensor new_parameter(at::IntArrayRef shape) {
  double bytes = sizeof(float);
  for (const std::int64_t length : shape) bytes *= static_cast<double>(length);
  require_memory(2 * bytes, cat("a parameter of shape ", shape_text(shape), " with its gradient"),
                 "make the model smaller");
  return kernels::empty_floats(shape).requires_grad_();
}

AffineLayer::AffineLayer(at::IntArrayRef weight_shape, bool has_bias)
    : weight(new_parameter(weight_shape)), bias(has_bias ? new_parameter({weight_shape[0]}) : Tensor()) {}

void AffineLayer::initialize(RandomKey key) {
  const double bound = 1 / std::sqrt(fan_in());
  kernels::fill_uniform(weight, key.with("weight"), -bound, bound);
  if (bias.defined()) kernels::fill_uniform(bias, key.with("bias"), -bound, bound);
}

Tensors Linear::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor& x = inputs[0];
  require_shape(x.dim() > 0 && x.size(-1) == weight.size(1), *this, x, weight);
  return {kernels::linear(x, weight, bias, relu)};
}

Tensors Conv2d::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor& x = inputs[0];
  const auto covers_kernel = [&](int axis) { return x.size(axis) + (2 * geometry.padding) >= weight.size(axis); };
  require_shape(x.dim() == 4 && x.size(1) == weight.size(1) && covers_kernel(2) && covers_kernel(3), *this, x, weight);
  return {kernels::conv2d(x, weight, bias, geometry, relu)};
}

BatchNorm2d::BatchNorm2d(std::int64_t channels, double momentum)
    : state{new_parameter({channels}), new_parameter({channels}), at::zeros({channels}), at::zeros({channels}),
            momentum},
      batches_tracked(at::zeros({}, at::kLong)) {}

std::vector<OwnTensor> BatchNorm2d::tensors() const {
  return {{"weight", state.weight},
          {"bias", state.bias},
          {"running_mean", state.running_mean},
          {"running_var", state.running_var},
          {"num_batches_tracked", batches_tracked}};
}

void BatchNorm2d::initialize(RandomKey /*key*/) {
  for (const auto& [name, tensor] : tensors()) {
    tensor.tensor_data().fill_(name == "weight" || name == "running_var" ? 1 : 0);
  }
}

Tensors BatchNorm2d::forward(const Tensors& inputs, const Context& context) {
  const Tensor& x = inputs[0];
  const bool training = context.mode == Mode::train;
  require_shape(x.dim() == 4 && x.size(1) == state.weight.size(0), *this, x, state.weight);
  if (training && x.numel() == x.size(1)) {
    throw Error(ExitCode::bad_recipe, "model: batch norm cannot train on one value a channel (input ",
                shape_text(x.sizes()), "); use microbatches of at least 2 samples, and drop_last: true");
  }
  if (training) batches_tracked.add_(1);
  return {kernels::batch_norm(x, adds_residual ? inputs[1] : Tensor(), state, training, relu)};
}

}  // namespace trainctl
