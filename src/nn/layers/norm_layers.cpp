#include "nn/layers/norm_layers.h"

#include <ATen/ops/group_norm.h>

#include "core/autocast.h"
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

RmsNorm::RmsNorm(std::int64_t width, double eps, bool is_zero_centred)
    : weight_(new_parameter({width})), eps_(eps), is_zero_centred_(is_zero_centred) {}

Tensors RmsNorm::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor scale = [&] {
    const NoAutocast exact;
    return is_zero_centred_ ? weight_.add(1) : weight_;
  }();
  const Tensor& x = inputs[0];
  if (x.size(-1) == scale.size(0)) return {kernels::rms_norm(x, scale, eps_)};
  return {kernels::rms_norm(x.unflatten(-1, {-1, scale.size(0)}), scale, eps_).flatten(-2)};
}

std::string GroupNorm::python() const { return cat("nn.GroupNorm(", groups_, ", ", weight.numel(), ')'); }

Tensors GroupNorm::forward(const Tensors& inputs, const Context& /*context*/) {
  return {at::group_norm(inputs[0], groups_, weight, bias)};
}

}  // namespace trainctl
