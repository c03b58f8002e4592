#include "kernels/cpu/conv/thin_conv.h"

#include <algorithm>

#include "kernels/cpu/conv/thin_conv_passes.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels::thin_conv {
namespace {

Shape shape_of(const Tensor& images, const Tensor& weight, onednn::ConvGeometry geometry) {
  Shape shape{.channels = images.size(1),
              .height = images.size(2),
              .width = images.size(3),
              .is_planar = images.is_contiguous(),
              .stride = geometry.stride,
              .padding = geometry.padding,
              .outputs = weight.size(0),
              .output_height = geometry.output_length(images.size(2), weight.size(2)),
              .output_width = geometry.output_length(images.size(3), weight.size(3))};
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    for (std::int64_t y = 0; y < weight.size(2); ++y) {
      for (std::int64_t x = 0; x < weight.size(3); ++x) {
        shape.taps.push_back((channel * shape.plane_stride()) + (y * shape.row_stride()) + x);
      }
    }
  }
  return shape;
}

/// Calls `pair` with each of the layer's numbers and its place in the filters.
void match(const Shape& shape, float* weights, float* bias, float* filters, const auto& pair) {
  const std::int64_t taps = std::ssize(shape.taps);
  for (std::int64_t output = 0; output < shape.outputs; ++output) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      pair(weights[(output * taps) + tap], filters[(tap * shape.tap_stride()) + output]);
    }
    if (bias != nullptr) pair(bias[output], filters[(taps * shape.tap_stride()) + output]);
  }
}

}  // namespace

Tensor forward(const Tensor& images, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
               bool relu) {
  const Shape shape = shape_of(images, weight, geometry);
  AlignedFloats filters(static_cast<std::size_t>(shape.filters_size()));
  match(shape, floats(weight), floats(bias), filters.data(), [](float own, float& place) { place = own; });
  Tensor output =
      empty_of(images.scalar_type(), {images.size(0), shape.outputs, shape.output_height, shape.output_width},
               at::MemoryFormat::ChannelsLast);
  run_parts(parts_for(output.numel()), images.size(0), [&](Part part) {
    AlignedFloats scratch(static_cast<std::size_t>(shape.scratch_size()));
    convolve(shape, {part.begin, part.end}, elements(images), filters.data(), relu, elements(output), scratch.data());
  });
  return output;
}

Tensors backward(const Tensor& grad, const Tensor& relu_output, const Tensor& images, const Tensor& weight,
                 onednn::ConvGeometry geometry) {
  const Shape shape = shape_of(images, weight, geometry);
  const Tensor sums =
      sum_over_parts(parts_for(grad.numel()), images.size(0), shape.filters_size(), [&](Part part, float* own) {
        AlignedFloats scratch(static_cast<std::size_t>(shape.scratch_size()));
        correlate(shape, {part.begin, part.end}, elements(images), elements(grad), elements(relu_output), own,
                  scratch.data());
      });
  Tensors found = {empty_floats(weight.sizes()), empty_floats({shape.outputs})};
  match(shape, floats(found[0]), floats(found[1]), floats(sums), [](float& own, float sum) { own = sum; });
  return found;
}

}  // namespace trainctl::kernels::thin_conv
