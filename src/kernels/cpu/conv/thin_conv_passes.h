#pragma once

#include <vector>

#include "kernels/cpu/elements.h"

namespace trainctl::kernels::thin_conv {

/// A pass copies each image into planes of float32 with the padding around them. A tap is a place in the filter.
struct Shape {
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  bool is_planar;  ///< Otherwise the images are channels-last.
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t outputs;
  std::int64_t output_height;
  std::int64_t output_width;
  std::vector<std::int64_t> taps;  ///< Where each lies in the planes.

  std::int64_t row_stride() const { return width + (2 * padding); }
  std::int64_t plane_stride() const { return (height + (2 * padding)) * row_stride(); }
  /// Filters lie as [tap][output], with the biases as one more tap.
  std::int64_t tap_stride() const { return round_up(outputs, floats_in_a_line); }
  std::int64_t filters_size() const { return (std::ssize(taps) + 1) * tap_stride(); }
  /// With room for the pixels that a pass computes beyond a row's end.
  std::int64_t planes_size() const { return round_up((channels * plane_stride()) + (8 * stride), floats_in_a_line); }
  std::int64_t scratch_size() const { return planes_size() + (output_width * tap_stride()); }
};

// `scratch` starts as zeros.
void convolve(const Shape& shape, Range some, Elements images, const float* filters, bool relu, Elements output,
              float* scratch);
/// Adds to `sums`, which lie as the filters do.
void correlate(const Shape& shape, Range some, Elements images, Elements grad, Elements relu_output, float* sums,
               float* scratch);

}  // namespace trainctl::kernels::thin_conv
