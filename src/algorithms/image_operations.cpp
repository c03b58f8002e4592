#include "algorithms/image_operations.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

namespace trainctl {
namespace {

using Byte = std::uint8_t;

Byte clipped(double value) { return static_cast<Byte>(std::clamp(value, 0.0, 255.0)); }

std::span<Byte> plane_of(RgbImage& image, std::int64_t channel) {
  return {image.values.begin() + (channel * image.plane()), static_cast<std::size_t>(image.plane())};
}

/// In every channel.
std::vector<Byte> grey_of(const RgbImage& image) {
  if (image.channels() == 1) return image.values;
  const auto plane = static_cast<std::size_t>(image.plane());
  const std::vector<Byte>& v = image.values;
  std::vector<Byte> grey(v.size());
  for (std::size_t i = 0; i < plane; ++i) {
    grey[i] = grey[plane + i] = grey[(2 * plane) + i] =
        static_cast<Byte>(((v[i] * 19595U) + (v[plane + i] * 38470U) + (v[(2 * plane) + i] * 7471U) + 0x8000U) >> 16U);
  }
  return grey;
}

/// Moves the image away from a dull version of it, or towards that.
void enhance(RgbImage& image, const std::vector<Byte>& dull, double factor) {
  std::ranges::transform(image.values, dull, image.values.begin(),
                         [factor](int own, int base) { return clipped(base + (factor * (own - base))); });
}

}  // namespace

void RgbImage::autocontrast() {
  for (std::int64_t channel = 0; channel < channels(); ++channel) {
    const auto [low, high] = std::ranges::minmax(plane_of(*this, channel));
    if (low == high) continue;
    const double scale = 255.0 / (high - low);
    for (Byte& value : plane_of(*this, channel)) value = clipped((value * scale) - (low * scale));
  }
}

void RgbImage::equalize() {
  for (std::int64_t channel = 0; channel < channels(); ++channel) {
    const std::span<Byte> pixels = plane_of(*this, channel);
    std::array<std::int64_t, 256> counts{};
    for (const Byte value : pixels) ++counts.at(value);
    const std::int64_t step = (plane() - counts.at(std::ranges::max(pixels))) / 255;
    if (step == 0) continue;
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), step / 2);
    for (Byte& value : pixels) value = static_cast<Byte>(std::min<std::int64_t>(counts.at(value) / step, 255));
  }
}

void RgbImage::posterize(int bits) {
  for (Byte& value : values) value &= static_cast<Byte>(0xff00U >> static_cast<unsigned>(bits));
}

void RgbImage::solarize(int threshold) {
  for (Byte& value : values) value = value >= threshold ? 255 - value : value;
}

void RgbImage::warp(const std::array<double, 6>& m) {
  std::vector<Byte> warped(values.size());
  for (std::int64_t pixel = 0; pixel < plane(); ++pixel) {
    const auto [row, column] = std::lldiv(pixel, width);
    const double across = static_cast<double>(column) + 0.5;
    const double down = static_cast<double>(row) + 0.5;
    const double x = (m[0] * across) + (m[1] * down) + m[2] - 0.5;
    const double y = (m[3] * across) + (m[4] * down) + m[5] - 0.5;
    if (x < -0.5 || x >= static_cast<double>(width) - 0.5 || y < -0.5 || y >= static_cast<double>(height) - 0.5) {
      continue;
    }
    const auto left = static_cast<std::int64_t>(std::floor(x));
    const auto top = static_cast<std::int64_t>(std::floor(y));
    for (std::int64_t start = 0; start < std::ssize(values); start += plane()) {
      const auto along = [&](std::int64_t line) {
        const auto pixels = values.begin() + start + (std::clamp<std::int64_t>(line, 0, height - 1) * width);
        const double first = pixels[std::max<std::int64_t>(left, 0)];
        return first + ((pixels[std::min(left + 1, width - 1)] - first) * (x - static_cast<double>(left)));
      };
      const double upper = along(top);
      warped.begin()[start + pixel] = clipped(upper + ((along(top + 1) - upper) * (y - static_cast<double>(top))));
    }
  }
  values = std::move(warped);
}

void RgbImage::rotate(double degrees) {
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  const double x = static_cast<double>(width) / 2;
  const double y = static_cast<double>(height) / 2;
  warp({cosine, -sine, x - (cosine * x) + (sine * y), sine, cosine, y - (sine * x) - (cosine * y)});
}

void RgbImage::enhance_colour(double factor) { enhance(*this, grey_of(*this), factor); }

void RgbImage::enhance_contrast(double factor) {
  const std::vector<Byte> grey = grey_of(*this);
  const double mean = std::accumulate(grey.begin(), grey.end(), 0.0) / static_cast<double>(grey.size());
  enhance(*this, std::vector(values.size(), clipped(std::round(mean))), factor);
}

void RgbImage::enhance_brightness(double factor) { enhance(*this, std::vector<Byte>(values.size()), factor); }

void RgbImage::enhance_sharpness(double factor) {
  std::vector<Byte> smooth = values;
  for (std::int64_t index = 0; index < std::ssize(values); ++index) {
    const auto [row, column] = std::lldiv(index % plane(), width);
    if (row == 0 || row == height - 1 || column == 0 || column == width - 1) continue;
    const auto centre = values.begin() + index;
    int sum = 4 * *centre;
    for (const std::int64_t line : {-width, std::int64_t{0}, width}) {
      sum += centre[line - 1] + centre[line] + centre[line + 1];
    }
    smooth.begin()[index] = clipped(std::round(sum / 13.0));
  }
  enhance(*this, smooth, factor);
}

}  // namespace trainctl
