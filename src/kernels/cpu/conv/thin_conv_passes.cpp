#include "kernels/cpu/conv/thin_conv_passes.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/thin_conv_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::thin_conv::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

HWY_FLATTEN void copy_to_planes(const Shape& shape, Elements image, float* planes) {
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    for (int64_t y = 0; y < shape.height; ++y) {
      float* row =
          planes + (channel * shape.plane_stride()) + ((y + shape.padding) * shape.row_stride()) + shape.padding;
      if (shape.is_planar) {
        const Elements from = image + (((channel * shape.height) + y) * shape.width);
        for_vectors(shape.width,
                    [&](int64_t x, auto extent) HWY_ATTR { store(load(from, x, extent), row, x, extent); });
      } else {
        for (int64_t x = 0; x < shape.width; ++x) row[x] = image[(((y * shape.width) + x) * shape.channels) + channel];
      }
    }
  }
}

/// Some pixels of a row of the output, for `Width` vectors of its channels from `first` on.
template <int Pixels, int Width>
HWY_INLINE void convolve_pixels(const Shape& shape, const float* planes, const float* filters, int64_t first,
                                int64_t left, Vector floor, Elements row) {
  const int64_t outputs = shape.outputs, width = shape.output_width, stride = shape.stride,
                tap_stride = shape.tap_stride();
  const float* bias = filters + shape.filters_size() - tap_stride + first;
  const bool is_whole = first + (Width * lanes) <= outputs;
  Accumulators<Pixels, Width> registers;
  registers.for_each([&](Vector& sum, int64_t /*x*/, int64_t column)
                         HWY_ATTR { sum = load(bias, column * lanes, Whole()); });
  for (const float* weights = filters + first; const int64_t tap : shape.taps) {
    registers.add(planes + tap + (left * stride), stride, weights, lanes);
    weights += tap_stride;
  }
  registers.for_each([&](Vector& sum, int64_t x, int64_t column) HWY_ATTR {
    if (left + x >= width) return;
    const int64_t output = first + (column * lanes);
    const auto finish = [&](auto extent)
                            HWY_ATTR { store(at_least(floor, sum), row, ((left + x) * outputs) + output, extent); };
    is_whole ? finish(Whole()) : finish(Tail{static_cast<std::size_t>(outputs - output)});
  });
}

template <int Width>
HWY_NOINLINE HWY_FLATTEN void convolve_row(const Shape& shape, const float* planes, const float* filters, int64_t first,
                                           Vector floor, Elements row) {
  constexpr bool is_short_of_registers = !has_32_registers && Width == 2;
  int64_t left = 0;
  if constexpr (is_short_of_registers) {
    for (; left + 6 <= shape.output_width && left + 8 != shape.output_width; left += 6) {
      convolve_pixels<6, Width>(shape, planes, filters, first, left, floor, row);
    }
  }
  constexpr int pixels = is_short_of_registers ? 4 : 8;
  for (; left < shape.output_width; left += pixels) {
    convolve_pixels<pixels, Width>(shape, planes, filters, first, left, floor, row);
  }
}

/// Copies a row of the gradient through its ReLU, with each pixel filled up to whole lines.
HWY_NOINLINE HWY_FLATTEN void copy_grads(const Shape& shape, Elements grad, Elements relu_output, float* grads,
                                         float* bias_sums) {
  const int64_t outputs = shape.outputs, width = shape.output_width, tap_stride = shape.tap_stride();
  for_vectors(outputs, [&](int64_t output, auto extent) HWY_ATTR {
    Vector sum = hn::Zero(singles);
    for (int64_t x = 0; x < width; ++x) {
      Vector gradient = load(grad, (x * outputs) + output, extent);
      if (relu_output) gradient = where_above(all(0), load(relu_output, (x * outputs) + output, extent), gradient);
      store(gradient, grads, (x * tap_stride) + output, Whole());
      sum = hn::Add(sum, gradient);
    }
    add_to(sum, bias_sums, output, Whole());
  });
}

template <int Width>
HWY_NOINLINE HWY_FLATTEN void correlate_row(const Shape& shape, const float* planes, const float* grads, float* sums) {
  constexpr int group = has_32_registers || Width == 1 ? 9 : 5;
  const int64_t taps = std::ssize(shape.taps), stride = shape.stride, tap_stride = shape.tap_stride();
  for (int64_t first = 0; first < taps; first += group) {
    std::array<const float*, group> pixels;
    for (int i = 0; i < group; ++i) pixels[i] = planes + shape.taps[std::min(first + i, taps - 1)];
    Accumulators<group, Width> registers;
    for (int64_t x = 0; x < shape.output_width; ++x) {
      registers.for_each([&](Vector& sum, int64_t tap, int64_t column) HWY_ATTR {
        sum = plus(sum, pixels[tap][x * stride], load(grads, (x * tap_stride) + (column * lanes), Whole()));
      });
    }
    registers.for_each([&](Vector& sum, int64_t tap, int64_t column) HWY_ATTR {
      if (first + tap < taps) add_to(sum, sums, ((first + tap) * tap_stride) + (column * lanes), Whole());
    });
  }
}

/// Calls `work` with where each row of the output starts, and where its first window does in the planes.
HWY_INLINE void for_rows(const Shape& shape, Range some, Elements images, float* planes, const auto& work) {
  for (int64_t image = some.begin; image < some.end; ++image) {
    copy_to_planes(shape, images + (image * shape.channels * shape.height * shape.width), planes);
    for (int64_t y = 0; y < shape.output_height; ++y) {
      work(((image * shape.output_height) + y) * shape.output_width * shape.outputs,
           planes + (y * shape.stride * shape.row_stride()));
    }
  }
}

}  // namespace

void convolve(const Shape& shape, Range some, Elements images, const float* filters, bool relu, Elements output,
              float* scratch) {
  for_rows(shape, some, images, scratch, [&](int64_t row, const float* planes) HWY_ATTR {
    for_columns(shape.outputs, [&](auto width, int64_t first) HWY_ATTR {
      convolve_row<width>(shape, planes, filters, first, all(relu ? 0 : -HUGE_VALF), output + row);
    });
  });
}

void correlate(const Shape& shape, Range some, Elements images, Elements grad, Elements relu_output, float* sums,
               float* scratch) {
  float* grads = scratch + shape.planes_size();
  for_rows(shape, some, images, scratch, [&](int64_t row, const float* planes) HWY_ATTR {
    copy_grads(shape, grad + row, relu_output + row, grads, sums + shape.filters_size() - shape.tap_stride());
    for_columns(shape.outputs, [&](auto width, int64_t first)
                                   HWY_ATTR { correlate_row<width>(shape, planes, grads + first, sums + first); });
  });
}

}  // namespace trainctl::kernels::thin_conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::thin_conv {

HWY_EXPORT(convolve);
HWY_EXPORT(correlate);

void convolve(const Shape& shape, Range some, Elements images, const float* filters, bool relu, Elements output,
              float* scratch) {
  HWY_DYNAMIC_DISPATCH(convolve)(shape, some, images, filters, relu, output, scratch);
}

void correlate(const Shape& shape, Range some, Elements images, Elements grad, Elements relu_output, float* sums,
               float* scratch) {
  HWY_DYNAMIC_DISPATCH(correlate)(shape, some, images, grad, relu_output, sums, scratch);
}

}  // namespace trainctl::kernels::thin_conv
#endif
