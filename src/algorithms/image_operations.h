#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace trainctl {

/// An image of one or three channels, plane after plane. The operations give what Pillow's give.
struct RgbImage {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<std::uint8_t> values;

  std::int64_t plane() const { return height * width; }
  std::int64_t channels() const { return std::ssize(values) / plane(); }

  void autocontrast();
  void equalize();
  void posterize(int bits);
  void solarize(int threshold);

  /// Pixel (x, y) is taken from (m0 x + m1 y + m2, m3 x + m4 y + m5), bilinearly. What lies outside is black.
  void warp(const std::array<double, 6>& m);
  /// Anticlockwise about the centre.
  void rotate(double degrees);

  // A factor of 1 changes nothing.
  void enhance_colour(double factor);
  void enhance_contrast(double factor);
  void enhance_brightness(double factor);
  void enhance_sharpness(double factor);
};

}  // namespace trainctl
