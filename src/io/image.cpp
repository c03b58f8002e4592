#include "io/image.h"

#include <algorithm>

#include "base/text.h"
#include "io/byte_order.h"

namespace trainctl {

namespace {

/// EXIF data is a TIFF header and a list of tags. 1 is upright.
int orientation_in(std::string_view exif) {
  constexpr std::uint32_t orientation_tag = 0x112;
  if (exif.starts_with("Exif")) exif.remove_prefix(std::min<std::size_t>(6, exif.size()));
  const auto number = [&](std::size_t at, std::size_t width) {
    return number_at(exif, at, width, exif.starts_with("MM"));
  };
  const std::size_t list = number(4, 4);
  for (std::size_t index = 0; index < number(list, 2); ++index) {
    const std::size_t entry = list + 2 + (12 * index);
    if (number(entry, 2) == orientation_tag) {
      return number(entry + 8, 2) <= 8 ? static_cast<int>(number(entry + 8, 2)) : 1;
    }
  }
  return 1;
}

Image upright(const Image& stored, int orientation) {
  const std::int64_t width = stored.box.width;
  const std::int64_t height = stored.box.height;
  const bool swaps_axes = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image(swaps_axes ? height : width, swaps_axes ? width : height);
  image.shrinking = stored.shrinking;
  std::uint8_t* out = image.pixels.get();
  for (std::int64_t y = 0; y < image.box.height; ++y) {
    for (std::int64_t x = 0; x < image.box.width; ++x) {
      const auto [column, row] = swaps_axes ? std::pair(y, x) : std::pair(x, y);
      const std::int64_t pixel =
          ((from_bottom ? height - 1 - row : row) * width) + (from_right ? width - 1 - column : column);
      out = std::copy_n(stored.pixels.get() + (3 * pixel), 3, out);
    }
  }
  return image;
}

}  // namespace

EncodedImage::EncodedImage(std::string_view bytes) : bytes_(bytes) {
  constexpr std::int64_t most_pixels = 250'000'000;
  if (bytes.starts_with("\xff\xd8")) {
    header_ = jpeg_header(bytes);
    decode_ = decode_jpeg;
  } else if (bytes.starts_with("\x89PNG")) {
    header_ = png_header(bytes);
    decode_ = decode_png;
  } else if (bytes.size() > 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") {
    header_ = webp_header(bytes);
    decode_ = decode_webp;
  } else {
    throw BadImage(bytes.empty() ? "the file is empty" : "it is not JPEG, PNG or WebP");
  }
  if (header_.width < 1 || header_.height < 1 || header_.width > most_pixels / header_.height) {
    throw BadImage(cat("it claims to be ", header_.width, " by ", header_.height, " pixels, and from 1 to ",
                       with_commas(most_pixels), " are read"));
  }
  orientation_ = orientation_in(header_.exif);
}

Image EncodedImage::decode(ImageRequest request) const {
  if (orientation_ <= 1) return decode_(bytes_, request);
  request.needed.reset();
  return upright(decode_(bytes_, request), orientation_);
}

void blend_onto(Image& image, std::int64_t background) {
  std::uint8_t* pixels = image.pixels.get();
  for (std::int64_t pixel = 0; pixel < image.box.width * image.box.height; ++pixel) {
    const std::int64_t alpha = pixels[(4 * pixel) + 3];
    for (std::int64_t colour = 0; colour < 3; ++colour) {
      pixels[(3 * pixel) + colour] = static_cast<std::uint8_t>(
          ((pixels[(4 * pixel) + colour] * alpha) + (background * (255 - alpha)) + 127) / 255);
    }
  }
}

}  // namespace trainctl
