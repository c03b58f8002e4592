#pragma once

#include "kernels/cpu/elements.h"

/// Both passes go through a target a row at a time, and sum over the pixels of a source that a filter's taps meet.
/// Forward, the source is the input and the target is the output. Backward, the source is the output's gradient and the
/// target is the input: a tap's pixel times its weight adds to the input's gradient, and times the input adds to the
/// weight's. So one pass gives both.
///
/// The few source rows in use are copied, as float32 and with their padding, to where the pixels that one tap meets
/// lie side by side. The inner loops then know nothing of the kernel's size, the stride, the dilation or the edges.
///
/// Rows are counted through all images. Each pass does a range of them on the calling thread.
namespace trainctl::kernels::depthwise {

/// Lengths in pixels.
struct Axis {
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t kernel;
};

struct Shape {
  std::int64_t images;
  std::int64_t channels;
  Axis down;
  Axis across;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;

  std::int64_t taps() const { return down.kernel * across.kernel; }
  /// Filters lie as [tap][channel]. An odd number of cache lines keeps the taps out of each other's cache sets.
  std::int64_t tap_stride() const { return round_up(channels, 2 * floats_in_a_line) + floats_in_a_line; }
  std::int64_t filters_size() const { return taps() * tap_stride(); }
};

struct Forward {
  Elements input;
  const float* filters;
  const float* bias;  ///< Or null.
  bool relu;
  Elements output;
};

struct Backward {
  Elements grad;
  Elements input;
  const float* filters;
  Elements input_grad;  ///< Or null. It may be where the input is.
  float* sums;          ///< Or null. The filters' gradient is added to it.
};

void convolve(const Shape& shape, Range output_rows, const Forward& data);
void differentiate(const Shape& shape, Range input_rows, const Backward& data);

}  // namespace trainctl::kernels::depthwise
