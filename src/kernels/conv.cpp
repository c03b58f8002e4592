#include "kernels/conv.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>

#include "kernels/autograd.h"
#include "kernels/channel_pass.h"
#include "kernels/winograd.h"

namespace trainctl::kernels {

namespace {

Tensor weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  const std::int64_t stride = geometry.stride;
  if (stride == 1 || geometry.padding > 0 || weight.size(2) * weight.size(3) > 1) {
    return onednn::conv_weight_gradient(grad, input, weight, geometry);
  }
  // oneDNN 3.13's AVX2 code gets a strided 1x1 kernel's gradient wrong when there are few channels.
  const Tensor seen = input.slice(2, {}, {}, stride).slice(3, {}, {}, stride);
  return onednn::conv_weight_gradient(grad, seen.contiguous(at::MemoryFormat::ChannelsLast), weight, {});
}

}  // namespace

Tensor library_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry,
                      std::int64_t dilation, std::int64_t groups) {
  const auto [stride, padding] = geometry;
  // In bf16, oneDNN 3.13 leaves part of the weights' gradient unwritten if an image is smaller than the stride.
  if (padding > 0 && std::min(input.size(2), input.size(3)) < stride) {
    return library_conv2d(at::constant_pad_nd(input, {padding, padding, padding, padding}), weight, bias, {stride, 0},
                          dilation, groups);
  }
  return at::conv2d(input.to(input.options(), false, false, at::MemoryFormat::ChannelsLast), weight, bias,
                    at::IntArrayRef(geometry.stride), at::IntArrayRef(geometry.padding), at::IntArrayRef(dilation),
                    groups);
}

Tensor plain_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const Tensor output = library_conv2d(input, weight, bias, geometry);
  return relu ? output.relu() : output;
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  if (!onednn::is_available() || !is_tunable(input) || !is_tunable(weight)) {
    return plain_conv2d(input, weight, bias, geometry, relu);
  }
  const Span span(Work::kernel, "trainctl::conv2d");
  const Tensor x = input.tensor_data().contiguous(at::MemoryFormat::ChannelsLast);
  const Tensor w = weight.tensor_data().contiguous();
  const bool by_tiles = winograd::suits(x, w, geometry);
  const Tensor output = (by_tiles ? winograd::conv_forward : onednn::conv_forward)(x, w, bias, geometry, relu);
  return with_gradient("trainctl::conv2d_backward", output, {input, weight, bias},
                       [=, relu_output = relu ? output : Tensor(), to_input = needs_gradient(input),
                        to_weight = needs_gradient(weight)](const Tensor& incoming) -> Tensors {
                         const auto [grad, bias_grad] = bias_relu_backward(
                             incoming.contiguous(at::MemoryFormat::ChannelsLast), relu_output, needs_gradient(bias));
                         const auto for_input = by_tiles ? winograd::conv_input_gradient : onednn::conv_input_gradient;
                         const auto for_weight = by_tiles ? winograd::conv_weight_gradient : weight_gradient;
                         return {to_input ? for_input(grad, x, w, geometry) : Tensor(),
                                 to_weight ? for_weight(grad, x, w, geometry) : Tensor(), bias_grad};
                       });
}

}  // namespace trainctl::kernels
