#pragma once

#include <vector>

#include "io/images/image.h"

namespace trainctl {

/// An image's samples as they are stored: not scaled, not looked up in the palette, and not turned upright.
struct ImageSamples {
  std::int64_t width = 0;
  std::int64_t height = 0;
  int channels = 1;  ///< Grey or an index, grey and alpha, RGB, or RGBA.
  int bit_depth = 8;
  std::vector<std::uint16_t> values;
  std::vector<std::uint32_t> palette;  ///< 0xRRGGBB. Empty unless the values are indices.
  bool is_lossy = false;
  int orientation = 1;  ///< As EXIF numbers them.
};

inline std::uint32_t packed_colour(std::uint32_t red, std::uint32_t green, std::uint32_t blue) {
  return red << 16U | green << 8U | blue;
}

ImageSamples samples_of(const Image& image);

/// Appends `count` samples of 1, 2, 4 or 8 bits. A byte's first sample is in its highest bits.
void unpack_samples(const std::uint8_t* row, std::int64_t count, int bits, std::vector<std::uint16_t>& values);

// These throw BadImage. A PNG's size and orientation are left to EncodedImage.
ImageSamples png_samples(std::string_view bytes);
ImageSamples tiff_samples(std::string_view bytes);
ImageSamples bmp_samples(std::string_view bytes);

/// Of one or three channels.
std::string write_png(const ImageSamples& samples);

}  // namespace trainctl
