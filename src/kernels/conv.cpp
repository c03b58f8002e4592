#include "kernels/conv.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/cpu/channel_pass.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/pointwise_conv.h"
#include "kernels/cpu/conv/thin_conv.h"
#include "kernels/cpu/conv/wide_winograd.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/matmul_record.h"

namespace trainctl::kernels {

namespace {

/// In bfloat16, oneDNN 3.13 then leaves part of the weights' gradient unwritten.
bool is_smaller_than_stride(const Tensor& input, ConvGeometry geometry) {
  return geometry.padding > 0 && std::min(input.size(2), input.size(3)) < geometry.stride;
}

Tensor weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  const std::int64_t stride = geometry.stride;
  if (stride == 1 || geometry.padding > 0 || weight.size(2) * weight.size(3) > 1) {
    return onednn::conv_weight_gradient(grad, input, weight, geometry);
  }
  // oneDNN 3.13's AVX2 code gets a strided 1x1 kernel's gradient wrong when there are few channels.
  const Tensor seen = input.slice(2, {}, {}, stride).slice(3, {}, {}, stride);
  return onednn::conv_weight_gradient(grad, seen.contiguous(at::MemoryFormat::ChannelsLast), weight, {});
}

/// One way to compute a convolution and its gradients.
struct ConvAlgorithm {
  decltype(&onednn::conv_forward) forward;
  decltype(&onednn::conv_input_gradient) input_gradient;
  decltype(&onednn::conv_weight_gradient) weight_gradient;
};

constexpr ConvAlgorithm by_onednn{onednn::conv_forward, onednn::conv_input_gradient, weight_gradient};

/// Nothing where oneDNN is faster.
std::optional<ConvAlgorithm> own_algorithm(const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  if (wide_winograd::suits(input, weight, geometry)) {
    return ConvAlgorithm{wide_winograd::conv_forward, wide_winograd::conv_input_gradient,
                         wide_winograd::conv_weight_gradient};
  }
  if (winograd::suits(input, weight, geometry)) {
    return ConvAlgorithm{winograd::conv_forward, winograd::conv_input_gradient, winograd::conv_weight_gradient};
  }
  return std::nullopt;
}

Tensor convolve_thin(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const Tensor images = input.tensor_data();
  const Tensor x = converted(images.is_contiguous() ? images : images.contiguous(channels_last), matmul_type(input));
  const Tensor w = rounded(weight.tensor_data().contiguous(), x.scalar_type());
  const Tensor output = thin_conv::forward(x, w, bias, geometry, relu);
  return with_gradient("trainctl::conv2d_backward", output, {weight, bias},
                       [=, relu_output = relu ? output : Tensor()](const Tensor& grad) {
                         return thin_conv::backward(grad.contiguous(channels_last), relu_output, x, w, geometry);
                       });
}

/// The input's gradient needs only the input's shape.
Recompute kept_images(const Tensor& input, const Tensor& prepared, const Tensor& weight) {
  if (needs_gradient(weight)) return kept(input, prepared);
  return [type = prepared.scalar_type(), shape = at::DimVector(prepared.sizes())] {
    return empty_of(type, shape, channels_last);
  };
}

/// For kernels that compute both gradients in one call.
template <auto Forward, auto Backward>
Tensor convolve_with(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const Tensor x = converted(input.tensor_data().contiguous(channels_last), matmul_type(input));
  const Tensor w = rounded(weight.tensor_data().contiguous(), x.scalar_type());
  const Tensor output = Forward(x, w, bias, geometry, relu);
  return with_gradient("trainctl::conv2d_backward", output, {input, weight, bias},
                       [=, images = kept_images(input, x, weight), relu_output = relu ? output : Tensor(),
                        to_input = needs_gradient(input), to_weight = needs_gradient(weight)](const Tensor& incoming) {
                         const auto [grad, bias_grad] =
                             bias_relu_backward(incoming.contiguous(channels_last), relu_output, needs_gradient(bias));
                         Tensors found = Backward(grad, images(), w, geometry, to_input, to_weight);
                         found.push_back(bias_grad);
                         return found;
                       });
}

Tensor convolve(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const at::ScalarType type = matmul_type(input);
  const onednn::BfloatUnit unit = type == at::kBFloat16 ? onednn::bfloat_unit() : onednn::BfloatUnit::none;
  const auto own = unit == onednn::BfloatUnit::tiles ? std::nullopt : own_algorithm(input, weight, geometry);
  const ConvAlgorithm algorithm = own.value_or(by_onednn);
  // Where oneDNN cannot have bfloat16, it gets the same numbers as float32.
  const bool is_widened = !own && (unit == onednn::BfloatUnit::none || is_smaller_than_stride(input, geometry));
  const at::ScalarType held = is_widened ? at::kFloat : type;
  const Tensor x = converted(converted(input.tensor_data().contiguous(channels_last), type), held);
  const Tensor dense = weight.tensor_data().contiguous();
  const Tensor w = own || is_widened ? rounded(dense, type) : dense;
  const bool fuses_relu = relu && (own || may_hide_nan(weight));
  const Tensor output = converted(algorithm.forward(x, w, bias, geometry, fuses_relu), type);
  if (relu && !fuses_relu) output.relu_();
  const Recompute recompute = kept_images(input, x, weight);
  return with_gradient("trainctl::conv2d_backward", output, {input, weight, bias},
                       [=, relu_output = relu ? output : Tensor(), to_input = needs_gradient(input),
                        to_weight = needs_gradient(weight)](const Tensor& incoming) -> Tensors {
                         const auto [masked, bias_grad] =
                             bias_relu_backward(incoming.contiguous(channels_last), relu_output, needs_gradient(bias));
                         const Tensor grad = converted(masked, held);
                         const Tensor images = recompute();
                         return {to_input ? algorithm.input_gradient(grad, images, w, geometry) : Tensor(),
                                 to_weight ? algorithm.weight_gradient(grad, images, w, geometry) : Tensor(),
                                 bias_grad};
                       });
}

/// A dilated filter meets only pixels that are a whole number of dilations apart. Each such grid is an image of its
/// own under a plain filter, which TensorFlow calls space-to-batch. Undefined unless Winograd's algorithm suits those.
Tensor convolve_dilated(const Tensor& input, const Tensor& weight, const Tensor& bias, std::int64_t dilation,
                        bool relu) {
  const std::int64_t images = input.size(0);
  const std::int64_t rows = ceil_div(input.size(2), dilation);
  const std::int64_t columns = ceil_div(input.size(3), dilation);
  const std::array grid_shape = {images * dilation * dilation, input.size(1), rows, columns};
  const ConvGeometry plain{.stride = 1, .padding = 1};
  if (!own_algorithm(empty_floats({1, 1, 1, 1}).expand(grid_shape), weight, plain)) return {};

  const std::array<std::int64_t, 4> margins = {0, (columns * dilation) - input.size(3), 0,
                                               (rows * dilation) - input.size(2)};
  const Tensor padded = margins[1] + margins[3] > 0 ? at::constant_pad_nd(input, margins) : input;
  const Tensor grids = padded.permute({0, 2, 3, 1})
                           .reshape({images, rows, dilation, columns, dilation, -1})
                           .permute({0, 2, 4, 1, 3, 5})
                           .reshape({grid_shape[0], rows, columns, -1})
                           .permute({0, 3, 1, 2});
  Tensor output = conv2d(grids, weight, bias, plain, relu)
                      .permute({0, 2, 3, 1})
                      .reshape({images, dilation, dilation, rows, columns, -1})
                      .permute({0, 3, 1, 4, 2, 5})
                      .reshape({images, rows * dilation, columns * dilation, -1})
                      .permute({0, 3, 1, 2});
  if (margins[1] + margins[3] == 0) return output;
  return output.slice(2, 0, input.size(2)).slice(3, 0, input.size(3)).contiguous(channels_last);
}

/// One copy changes the type and the layout, and one changes the gradient's back. Autocast and cuDNN would each make
/// one.
Tensor as_cudnn_filter(const Tensor& weight, at::ScalarType type) {
  const Tensor filter = weight.tensor_data().to(type, false, false, channels_last);
  return with_gradient("trainctl::filter_backward", filter, {weight}, [](const Tensor& grad) -> Tensors {
    return {grad.to(at::kFloat, false, false, at::MemoryFormat::Contiguous)};
  });
}

/// LibTorch's own, on channels-last memory.
Tensor library_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry) {
  const auto [stride, padding, dilation, groups] = geometry;
  if (is_smaller_than_stride(input, geometry)) {
    return library_conv2d(at::constant_pad_nd(input, {padding, padding, padding, padding}), weight, bias,
                          {stride, 0, dilation, groups});
  }
  const auto lower = weight.scalar_type() == at::kFloat ? Autocast::gpu_matmul_type(input.device()) : std::nullopt;
  return at::conv2d(input.to(lower.value_or(input.scalar_type()), false, false, channels_last),
                    lower ? as_cudnn_filter(weight, *lower) : weight, bias, at::IntArrayRef{stride, stride},
                    at::IntArrayRef{padding, padding}, at::IntArrayRef{dilation, dilation}, groups);
}

}  // namespace

Tensor plain_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const Tensor output = library_conv2d(input, weight, bias, geometry);
  return relu ? output.relu() : output;
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const bool keeps_size = geometry.stride == 1 && geometry.padding == geometry.dilation;
  if (geometry.dilation > 1 && geometry.groups == 1 && keeps_size && is_tunable(input, weight, bias)) {
    if (Tensor output = convolve_dilated(input, weight, bias, geometry.dilation, relu); output.defined()) return output;
  }
  const bool is_depthwise = geometry.groups > 1 && weight.size(0) == geometry.groups && weight.size(1) == 1;
  const bool is_dense =
      geometry.groups == 1 && geometry.dilation == 1 && geometry.padding < std::min(weight.size(2), weight.size(3));
  if ((!is_depthwise && !is_dense) || !is_tunable(input, weight, bias)) {
    return plain_conv2d(input, weight, bias, geometry, relu);
  }
  const Span span(Work::kernel, "trainctl::conv2d");
  const auto length = [&](int axis) { return geometry.output_length(input.size(axis), weight.size(axis)); };
  const MatmulRecord record(input, weight, input.size(0) * length(2) * length(3) * weight.numel());
  if (is_depthwise) return convolve_with<depthwise::forward, depthwise::backward>(input, weight, bias, geometry, relu);
  const bool is_pointwise = weight.size(2) * weight.size(3) == 1 && geometry.stride == 1;
  if (is_pointwise && matmul_type(input) == at::kFloat) {
    return convolve_with<pointwise_conv::forward, pointwise_conv::backward>(input, weight, bias, geometry, relu);
  }
  const bool is_thin = input.size(1) <= thin_conv::most_channels && !needs_gradient(input);
  return (is_thin ? convolve_thin : convolve)(input, weight, bias, geometry, relu);
}

}  // namespace trainctl::kernels
