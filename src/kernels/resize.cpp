#include "kernels/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "kernels/vectorized.h"

namespace trainctl::kernels {

namespace {

using Pixel = float __attribute__((vector_size(16)));

/// For each output, the weights of `taps` pixels from its first on.
struct Filter {
  explicit Filter(const ResizeAxis& axis, double gain) {
    const double reach = std::max(axis.step, 1.0);
    taps = std::min(static_cast<std::int64_t>(std::ceil(2 * reach)), axis.high - axis.low);
    weights.resize(static_cast<std::size_t>(axis.count * taps));
    float* row = weights.data();
    for (std::int64_t i = 0; i < axis.count; ++i, row += taps) {
      const double centre = std::clamp(axis.start + ((static_cast<double>(i) + 0.5) * axis.step),
                                       static_cast<double>(axis.low), static_cast<double>(axis.high));
      const std::int64_t first = firsts.emplace_back(
          std::clamp(static_cast<std::int64_t>(std::floor(centre - reach + 0.5)), axis.low, axis.high - taps));
      double total = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        total += row[tap] =
            static_cast<float>(std::max(0.0, 1 - (std::abs(static_cast<double>(first + tap) + 0.5 - centre) / reach)));
      }
      for (std::int64_t tap = 0; tap < taps; ++tap) row[tap] *= static_cast<float>(gain / total);
    }
  }

  std::int64_t taps;
  std::vector<std::int64_t> firsts;
  std::vector<float> weights;
};

TRAINCTL_VECTORIZED void mix_rows(const std::uint8_t* __restrict rows, std::int64_t stride, const float* weights,
                                  std::int64_t taps, std::int64_t length, float* __restrict out) {
  for (std::int64_t i = 0; i < length; ++i) out[i] = weights[0] * static_cast<float>(rows[i]);
  for (std::int64_t tap = 1; tap < taps; ++tap) {
    rows += stride;
    for (std::int64_t i = 0; i < length; ++i) out[i] += weights[tap] * static_cast<float>(rows[i]);
  }
}

/// `row` has one float to spare, so that a pixel can be read as four.
TRAINCTL_VECTORIZED void mix_columns(const float* __restrict row, const Filter& filter, bool mirrored,
                                     std::int64_t plane, float* __restrict out) {
  const std::int64_t count = std::ssize(filter.firsts);
  const std::int64_t* firsts = filter.firsts.data();
  const float* weights = filter.weights.data();
  for (std::int64_t i = 0; i < count; ++i) {
    const float* source = row + (3 * (firsts[i] - firsts[0]));
    Pixel sum = {};
    for (std::int64_t tap = 0; tap < filter.taps; ++tap, source += 3) {
      Pixel pixel;
      std::memcpy(&pixel, source, sizeof pixel);
      sum += *weights++ * pixel;
    }
    float* target = out + (mirrored ? count - 1 - i : i);
    for (int colour = 0; colour < 3; ++colour) target[colour * plane] = sum[colour];
  }
}

}  // namespace

void resize_image(const Image& image, const ResizeAxis& across, const ResizeAxis& down, bool mirrored, float* planes) {
  const Filter columns(across, 1.0 / 255);
  const Filter rows(down, 1);
  const std::int64_t stride = 3 * image.box.width;
  const std::int64_t length = 3 * (columns.firsts.back() + columns.taps - columns.firsts.front());
  std::vector<float> mixed(static_cast<std::size_t>(length) + 1);
  for (std::int64_t y = 0; y < down.count; ++y) {
    const std::uint8_t* corner =
        image.pixels.get() + (rows.firsts[static_cast<std::size_t>(y)] * stride) + (3 * columns.firsts.front());
    mix_rows(corner, stride, rows.weights.data() + (y * rows.taps), rows.taps, length, mixed.data());
    mix_columns(mixed.data(), columns, mirrored, across.count * down.count, planes + (y * across.count));
  }
}

}  // namespace trainctl::kernels
