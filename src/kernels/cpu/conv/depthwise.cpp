#include "kernels/cpu/conv/depthwise.h"

#include "kernels/cpu/conv/depthwise_passes.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels::depthwise {
namespace {

Shape shape_of(const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry) {
  const auto axis = [&](int index) {
    return Axis{.inputs = input.size(index),
                .outputs = geometry.output_length(input.size(index), weight.size(index)),
                .kernel = weight.size(index)};
  };
  return {.images = input.size(0),
          .channels = input.size(1),
          .down = axis(2),
          .across = axis(3),
          .stride = geometry.stride,
          .padding = geometry.padding,
          .dilation = geometry.dilation};
}

/// Calls `pair` with each weight and its place in the filters.
void match(const Shape& shape, float* weights, float* filters, const auto& pair) {
  for (std::int64_t tap = 0; tap < shape.taps(); ++tap) {
    for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
      pair(weights[(channel * shape.taps()) + tap], filters[(tap * shape.tap_stride()) + channel]);
    }
  }
}

AlignedFloats filters_of(const Shape& shape, const Tensor& weight) {
  AlignedFloats filters(static_cast<std::size_t>(shape.filters_size()));
  match(shape, floats(weight), filters.data(), [](float own, float& place) { place = own; });
  return filters;
}

}  // namespace

Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
               bool relu) {
  const Shape shape = shape_of(input, weight, geometry);
  const AlignedFloats filters = filters_of(shape, weight);
  Tensor output = empty_of(input.scalar_type(),
                           {shape.images, shape.channels, shape.down.outputs, shape.across.outputs}, channels_last);
  const Forward data{.input = elements(input),
                     .filters = filters.data(),
                     .bias = floats(bias),
                     .relu = relu,
                     .output = elements(output)};
  run_parts(parts_for(input.numel()), shape.images * shape.down.outputs,
            [&](Part part) { convolve(shape, {part.begin, part.end}, data); });
  return output;
}

Tensors backward(const Tensor& grad, const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry,
                 bool to_input, bool to_weight) {
  const Shape shape = shape_of(input, weight, geometry);
  const AlignedFloats filters = filters_of(shape, weight);
  const Tensor input_grad = to_input ? spare_like(input) : Tensor();
  const auto work = [&](Part part, float* sums) {
    differentiate(shape, {part.begin, part.end},
                  {.grad = elements(grad),
                   .input = elements(input),
                   .filters = filters.data(),
                   .input_grad = elements(input_grad),
                   .sums = to_weight ? sums : nullptr});
  };
  const Tensor sums =
      sum_over_parts(parts_for(input.numel()), shape.images * shape.down.inputs, shape.filters_size(), work);
  if (!to_weight) return {input_grad, Tensor()};
  const Tensor weight_grad = empty_floats(weight.sizes());
  match(shape, floats(weight_grad), floats(sums), [](float& own, float sum) { own = sum; });
  return {input_grad, weight_grad};
}

}  // namespace trainctl::kernels::depthwise
