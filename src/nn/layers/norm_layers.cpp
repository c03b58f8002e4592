#include "nn/layers/norm_layers.h"

#include <ATen/ops/group_norm.h>

#include "kernels/cpu/norm/row_norm.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

ScaledNorm::ScaledNorm(std::int64_t channels) : weight(new_parameter({channels})), bias(new_parameter({channels})) {}

void ScaledNorm::initialize(RandomKey /*key*/) {
  weight.tensor_data().fill_(1);
  bias.tensor_data().zero_();
}

std::string LayerNorm::python() const { return cat("nn.LayerNorm(", weight.numel(), ", eps=", eps_, ')'); }

Tensors LayerNorm::forward(const Tensors& inputs, const Context& /*context*/) {
  return {kernels::layer_norm(inputs[0], weight, bias, eps_)};
}

RmsNorm::RmsNorm(std::int64_t width, double eps) : weight_(new_parameter({width})), eps_(eps) {}

Tensors RmsNorm::forward(const Tensors& inputs, const Context& /*context*/) {
  return {kernels::rms_norm(inputs[0], weight_, eps_)};
}

std::string GroupNorm::python() const { return cat("nn.GroupNorm(", groups_, ", ", weight.numel(), ')'); }

Tensors GroupNorm::forward(const Tensors& inputs, const Context& /*context*/) {
  return {at::group_norm(inputs[0], groups_, weight, bias)};
}

}  // namespace trainctl
