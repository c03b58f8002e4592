// A build without oneDNN. LibTorch's operators do the float32 convolutions that have no kernel of our own.

#include <ATen/core/grad_mode.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/convolution_backward.h>

#include <stdexcept>

#include "core/autocast.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/onednn.h"

namespace trainctl::kernels::onednn {
namespace {

/// Of the input or of the weight.
template <std::size_t Which>
Tensor gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  const at::NoGradGuard no_grad;
  const NoAutocast as_given;
  const std::array stride = {geometry.stride, geometry.stride};
  const std::array padding = {geometry.padding, geometry.padding};
  return std::get<Which>(at::convolution_backward(grad, input, weight, std::nullopt, stride, padding, {1, 1}, false,
                                                  {0, 0}, 1, {Which == 0, Which == 1, false}));
}

}  // namespace

BfloatUnit bfloat_unit() { return BfloatUnit::none; }

Tensor matmul(const Tensor& /*a*/, const Tensor& /*b*/, const Tensor& /*bias*/, bool /*relu*/,
              at::ScalarType /*type*/) {
  throw std::logic_error("a build without oneDNN multiplies no bfloat16");
}

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const at::NoGradGuard no_grad;
  const NoAutocast as_given;
  const std::array stride = {geometry.stride, geometry.stride};
  const std::array padding = {geometry.padding, geometry.padding};
  Tensor output = at::conv2d(input, weight, bias, at::IntArrayRef(stride), at::IntArrayRef(padding));
  return (relu ? output.relu_() : output).contiguous(channels_last);
}

Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  return gradient<0>(grad, input, weight, geometry).contiguous(channels_last);
}

Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  return gradient<1>(grad, input, weight, geometry).contiguous();
}

}  // namespace trainctl::kernels::onednn
