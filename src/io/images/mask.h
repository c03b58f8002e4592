#pragma once

#include <vector>

#include "io/images/image.h"

namespace trainctl {

enum class MaskEncoding : std::uint8_t { grey, palette, colour };

/// The values in a mask's file, before they are given a meaning.
struct StoredMask {
  std::int64_t width = 0;
  std::int64_t height = 0;
  MaskEncoding encoding = MaskEncoding::grey;
  int bit_depth = 8;  ///< 1, 2, 4, 8 or 16. Colours have 8.
  /// Row after row: a grey level as stored and not scaled, a palette index, or 0xRRGGBB.
  std::vector<std::uint32_t> values;
  std::vector<std::uint32_t> palette;  ///< 0xRRGGBB for each index.
  bool is_lossy = false;               ///< JPEG or lossy WebP, whose values are blurred at the edges.
};

/// A mask in one of `image_formats`, turned upright as its tags say. Throws BadImage.
///
/// A fully transparent pixel counts as 0. If all pixels have one colour, or all visible ones are black, the alpha is
/// the mask, and is given as grey. An index or a value that a PNG's tRNS chunk makes transparent is kept.
StoredMask decode_mask(std::string_view bytes);

/// In the same encoding, depth and palette.
std::string encode_mask_png(const StoredMask& mask);
std::string encode_png(const Image& image);
/// Whether one of those two wrote this file, and nothing has saved it again since.
bool is_own_png(std::string_view bytes);

/// As an image with this EXIF orientation is turned.
StoredMask turned_mask(StoredMask mask, int orientation);

}  // namespace trainctl
