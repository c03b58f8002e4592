#include "nn/layers/image_layers.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/linalg_vector_norm.h>

#include "kernels/cpu/norm/row_norm.h"
#include "kernels/cpu/pointwise/channel_scale.h"
#include "nn/layers/norm_activation_layer.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

// Convolutions give channels-last memory, so neither copies.
Tensor with_channels_last(const Tensor& images) { return images.permute({0, 2, 3, 1}); }
Tensor with_channels_first(const Tensor& pixels) { return pixels.permute({0, 3, 1, 2}); }

LayerPtr unary_layer(const char* kind, const char* python, Tensor (*apply)(const Tensor&)) {
  return std::make_unique<Function>(kind, python, [apply](const Tensors& inputs) { return apply(inputs[0]); });
}

}  // namespace

std::string LayerNorm2d::python() const { return cat("LayerNorm2d(", weight.numel(), ", eps=", eps_, ')'); }

Tensors LayerNorm2d::forward(const Tensors& inputs, const Context& /*context*/) {
  return {with_channels_first(kernels::layer_norm(with_channels_last(inputs[0]), weight, bias, eps_))};
}

std::string GlobalResponseNorm::python() const {
  return cat("GlobalResponseNorm(", weight.numel(), ", channels_last=", has_channels_last_ ? "True" : "False", ')');
}

Tensors GlobalResponseNorm::forward(const Tensors& inputs, const Context& /*context*/) {
  constexpr double eps = 1e-6;
  const Tensor x = has_channels_last_ ? inputs[0] : with_channels_last(inputs[0]);
  const Tensor norms = at::linalg_vector_norm(x, 2, at::IntArrayRef{1, 2}, true);
  const Tensor responses = norms.div(norms.mean(-1, true).add(eps));
  const Tensor output = x.mul(responses.mul(weight).add(1)).add(bias);
  return {has_channels_last_ ? output : with_channels_first(output)};
}

void GlobalResponseNorm::initialize(RandomKey /*key*/) {
  weight.tensor_data().zero_();
  bias.tensor_data().zero_();
}

LayerScale::LayerScale(std::int64_t channels, double initial) : scale_(new_parameter({channels})), initial_(initial) {}

std::string LayerScale::python() const {
  return cat("nn.Parameter(torch.full([", scale_.numel(), "], ", initial_, ", dtype=torch.float))");
}

Tensors LayerScale::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor& x = inputs[0];
  return {x.dim() == 4 ? kernels::scale_channels(x, scale_.view({1, -1, 1, 1})) : x.mul(scale_)};
}

LayerPtr channels_to_last() { return unary_layer("permute", "Permute(0, 2, 3, 1)", with_channels_last); }
LayerPtr channels_to_first() { return unary_layer("permute", "Permute(0, 3, 1, 2)", with_channels_first); }

LayerPtr same_padding(std::int64_t kernel, std::int64_t stride) {
  const auto pad = [kernel, stride](const Tensors& inputs) {
    const auto margin = [&](int axis) {
      return std::max<std::int64_t>(kernel - 1 - ((inputs[0].size(axis) - 1) % stride), 0);
    };
    const std::int64_t rows = margin(2);
    const std::int64_t columns = margin(3);
    return at::constant_pad_nd(inputs[0], {columns / 2, (columns + 1) / 2, rows / 2, (rows + 1) / 2});
  };
  return std::make_unique<Function>("pad", cat("SamePadding(", kernel, ", ", stride, ')'), pad);
}

LayerPtr channel_gate_layer() {
  return std::make_unique<Function>(
      "multiply", "Multiply()", [](const Tensors& inputs) { return kernels::scale_channels(inputs[0], inputs[1]); });
}

LayerPtr relu6_layer() { return std::make_unique<NormActivationLayer>(kernels::NormActivation::relu6); }
LayerPtr hardswish_layer() { return std::make_unique<NormActivationLayer>(kernels::NormActivation::hardswish); }
LayerPtr hardsigmoid_layer() { return unary_layer("hardsigmoid", "nn.Hardsigmoid()", at::hardsigmoid); }

}  // namespace trainctl
