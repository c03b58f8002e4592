#include "kernels/cpu/image/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <vector>

#include "kernels/cpu/vectorized.h"

namespace trainctl::kernels {

namespace {

/// Pillow's weights for 8-bit images have 22 bits after the point. Floats would round some pixels the other way.
using FixedPoint = std::int32_t;
constexpr int fraction_bits = 22;

template <class Number>
Number weight_as(double weight) {
  if constexpr (std::is_same_v<Number, FixedPoint>) weight = std::round(weight * (1 << fraction_bits));
  return static_cast<Number>(weight);
}

int whole_part(FixedPoint sum) { return (sum + (1 << (fraction_bits - 1))) >> fraction_bits; }
int whole_part(float sum) { return static_cast<int>(std::floor(sum + 0.5F)); }

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double weight_at(double distance, Interpolation interpolation) {
  if (interpolation == Interpolation::nearest) return 1;
  if (distance >= filter_support(interpolation)) return 0;
  if (interpolation == Interpolation::bilinear) return 1 - distance;
  if (interpolation == Interpolation::lanczos) return sinc(distance) * sinc(distance / 3);
  // Keys' cubic with a = -0.5.
  if (distance < 1) return (((1.5 * distance) - 2.5) * distance * distance) + 1;
  return -0.5 * (distance - 1) * (distance - 2) * (distance - 2);
}

/// For each output, the weights of `taps` pixels from its first on.
template <class Number>
struct Filter {
  Filter(const ResizeAxis& axis, Interpolation interpolation, double gain = 1) {
    const double scale = interpolation == Interpolation::nearest ? 1 : std::max(axis.step, 1.0);
    const double reach = scale * filter_support(interpolation);
    taps = std::min(static_cast<std::int64_t>(std::ceil(2 * reach)), axis.high - axis.low);
    weights.reserve(static_cast<std::size_t>(axis.count * taps));
    std::vector<double> row(static_cast<std::size_t>(taps));
    for (std::int64_t i = 0; i < axis.count; ++i) {
      const double centre = std::clamp(axis.start + ((static_cast<double>(i) + 0.5) * axis.step),
                                       static_cast<double>(axis.low), static_cast<double>(axis.high));
      const std::int64_t first = firsts.emplace_back(
          std::clamp(static_cast<std::int64_t>(std::floor(centre - reach + 0.5)), axis.low, axis.high - taps));
      for (std::int64_t pixel = first; double& weight : row) {
        weight = weight_at(std::abs(static_cast<double>(pixel++) + 0.5 - centre) / scale, interpolation);
      }
      const double total = std::accumulate(row.begin(), row.end(), 0.0);
      for (const double weight : row) weights.push_back(weight_as<Number>(gain * weight / total));
    }
  }

  std::int64_t count() const { return std::ssize(firsts); }
  /// How many pixels all the outputs draw on.
  std::int64_t span() const { return firsts.back() + taps - firsts.front(); }

  std::int64_t taps;
  std::vector<std::int64_t> firsts;
  std::vector<Number> weights;
};

template <class Value, class Number>
TRAINCTL_VECTORIZED void mix_rows(const Value* __restrict rows, std::int64_t stride, const Number* weights,
                                  std::int64_t taps, std::int64_t length, Number* __restrict out) {
  for (std::int64_t i = 0; i < length; ++i) out[i] = weights[0] * static_cast<Number>(rows[i]);
  for (std::int64_t tap = 1; tap < taps; ++tap) {
    rows += stride;
    for (std::int64_t i = 0; i < length; ++i) out[i] += weights[tap] * static_cast<Number>(rows[i]);
  }
}

/// `row` has one number to spare, so that a pixel can be read as four.
template <class Number>
TRAINCTL_VECTORIZED void mix_columns(const Number* __restrict row, const Filter<Number>& filter, bool mirrored,
                                     std::int64_t plane, Number* __restrict out) {
  using Pixel [[gnu::vector_size(16)]] = Number;
  const std::int64_t count = filter.count();
  const std::int64_t* firsts = filter.firsts.data();
  const Number* weights = filter.weights.data();
  for (std::int64_t i = 0; i < count; ++i) {
    const Number* source = row + (3 * (firsts[i] - firsts[0]));
    Pixel sum = {};
    for (std::int64_t tap = 0; tap < filter.taps; ++tap, source += 3) {
      Pixel pixel;
      std::memcpy(&pixel, source, sizeof pixel);
      sum += *weights++ * pixel;
    }
    Number* target = out + (mirrored ? count - 1 - i : i);
    for (int colour = 0; colour < 3; ++colour) target[colour * plane] = sum[colour];
  }
}

/// Rounds to whole values from 0 to `white`, and scales those.
template <class Number, class Result>
TRAINCTL_VECTORIZED void quantize(const Number* sums, std::int64_t count, int white, Result gain, Result* out) {
  for (std::int64_t i = 0; i < count; ++i) {
    out[i] = gain * static_cast<Result>(std::clamp(whole_part(sums[i]), 0, white));
  }
}

/// Mixes rows first, which leaves fewer for the slower mixing of columns.
void resize_in_floats(const Image& image, const Filter<float>& columns, const Filter<float>& rows, bool mirrored,
                      float* planes) {
  const std::int64_t stride = 3 * image.box.width;
  const std::int64_t length = 3 * columns.span();
  std::vector<float> mixed(static_cast<std::size_t>(length) + 1);
  for (std::int64_t y = 0; y < rows.count(); ++y) {
    const std::int64_t corner = (rows.firsts[static_cast<std::size_t>(y)] * stride) + (3 * columns.firsts.front());
    image.with_values([&](const auto* values) {
      mix_rows(values + corner, stride, rows.weights.data() + (y * rows.taps), rows.taps, length, mixed.data());
    });
    mix_columns(mixed.data(), columns, mirrored, columns.count() * rows.count(), planes + (y * columns.count()));
  }
}

/// Pillow mixes columns first, and rounds and clips after each pass. That shows where a filter overshoots at edges.
template <class Number>
void resize_as_pillow(const Image& image, const Filter<Number>& columns, const Filter<Number>& rows, bool mirrored,
                      float* planes) {
  const int white = (1 << image.bit_depth) - 1;
  const std::int64_t width = columns.count();
  const std::int64_t plane = width * rows.span();
  const std::int64_t length = 3 * columns.span();
  const Number one = 1;
  std::vector<Number> row(static_cast<std::size_t>(std::max(length + 1, width)));
  std::vector<Number> narrowed(static_cast<std::size_t>(3 * plane));
  for (std::int64_t y = 0; y < rows.span(); ++y) {
    const std::int64_t corner = 3 * (((rows.firsts.front() + y) * image.box.width) + columns.firsts.front());
    image.with_values([&](const auto* values) { mix_rows(values + corner, 0, &one, 1, length, row.data()); });
    mix_columns(row.data(), columns, mirrored, plane, narrowed.data() + (y * width));
  }
  quantize(narrowed.data(), 3 * plane, white, one, narrowed.data());
  for (std::int64_t colour = 0; colour < 3; ++colour) {
    for (std::int64_t y = 0; y < rows.count(); ++y, planes += width) {
      const std::int64_t first = rows.firsts[static_cast<std::size_t>(y)] - rows.firsts.front();
      mix_rows(narrowed.data() + (colour * plane) + (first * width), width, rows.weights.data() + (y * rows.taps),
               rows.taps, width, row.data());
      quantize(row.data(), width, white, 1 / static_cast<float>(white), planes);
    }
  }
}

}  // namespace

double filter_support(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::nearest: return 0.5;
    case Interpolation::bicubic: return 2;
    case Interpolation::lanczos: return 3;
    default: return 1;
  }
}

void resize_image(const Image& image, const ResizeAxis& across, const ResizeAxis& down, Interpolation interpolation,
                  bool mirrored, float* planes, bool always_rounds) {
  if (!always_rounds && filter_support(interpolation) <= 1) {
    const double gain = 1.0 / ((1 << image.bit_depth) - 1);
    resize_in_floats(image, {across, interpolation, gain}, {down, interpolation}, mirrored, planes);
  } else if (image.bit_depth == 8) {
    resize_as_pillow<FixedPoint>(image, {across, interpolation}, {down, interpolation}, mirrored, planes);
  } else {
    resize_as_pillow<float>(image, {across, interpolation}, {down, interpolation}, mirrored, planes);
  }
}

}  // namespace trainctl::kernels
