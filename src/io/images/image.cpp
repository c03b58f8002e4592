#include "io/images/image.h"

#include <algorithm>
#include <limits>

#include "base/files.h"
#include "base/text.h"
#include "io/files/byte_order.h"
#include "io/images/orientation.h"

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

Image upright(const Image& stored, const Orientation& orientation) {
  const std::int64_t width = stored.box.width;
  const std::int64_t height = stored.box.height;
  Image image(orientation.swaps_axes ? height : width, orientation.swaps_axes ? width : height, 3, stored.bit_depth);
  const std::int64_t pixel_size = 3 * stored.bit_depth / 8;
  image.shrinking = stored.shrinking;
  std::uint8_t* out = image.pixels.get();
  for (std::int64_t y = 0; y < image.box.height; ++y) {
    for (std::int64_t x = 0; x < image.box.width; ++x) {
      const std::int64_t pixel = orientation.stored_pixel(x, y, width, height);
      out = std::copy_n(stored.pixels.get() + (pixel_size * pixel), pixel_size, out);
    }
  }
  return image;
}

}  // namespace

std::string read_image_file(const std::string& file) {
  if (std::error_code error; !fs::is_regular_file(file, error)) {
    throw BadImage(error ? error.message() : "it is not a file");
  }
  File source = File::to_read(file, ExitCode::bad_data);
  if (source.size() > std::int64_t{1} << 30) throw BadImage("the file has more than 1 GiB");
  std::string bytes(static_cast<std::size_t>(source.size()), 0);
  bytes.resize(source.read(bytes.data(), bytes.size()));
  return bytes;
}

void require_image_size(std::int64_t width, std::int64_t height) {
  if (width >= 1 && height >= 1 && width <= most_image_pixels / height) return;
  throw BadImage(cat("it claims to be ", width, " by ", height, " pixels, and from 1 to ",
                     with_commas(most_image_pixels), " are read"));
}

EncodedImage::EncodedImage(std::string_view bytes) : bytes_(bytes) {
  if (bytes.starts_with("\xff\xd8")) {
    header_ = jpeg_header(bytes);
    decode_ = decode_jpeg;
  } else if (bytes.starts_with("\x89PNG")) {
    header_ = png_header(bytes);
    decode_ = decode_png;
  } else if (bytes.size() > 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") {
    header_ = webp_header(bytes);
    decode_ = decode_webp;
  } else if (is_tiff(bytes)) {
    header_ = tiff_header(bytes);
    decode_ = decode_tiff;
  } else if (is_bmp(bytes)) {
    header_ = bmp_header(bytes);
    decode_ = decode_bmp;
  } else {
    throw BadImage(bytes.empty() ? "the file is empty" : cat("it is not ", image_formats));
  }
  require_image_size(header_.width, header_.height);
  if (!header_.exif.empty()) header_.orientation = orientation_in(header_.exif);
}

Image EncodedImage::decode(ImageRequest request) const {
  if (header_.orientation <= 1) return decode_(bytes_, request);
  request.needed.reset();
  return upright(decode_(bytes_, request), Orientation(header_.orientation));
}

void blend_onto(Image& image, std::int64_t background) {
  image.with_values([&]<class Value>(Value* values) {
    constexpr std::int64_t opaque = std::numeric_limits<Value>::max();
    const std::int64_t grey = background * (opaque / 255);
    for (std::int64_t pixel = 0; pixel < image.box.width * image.box.height; ++pixel) {
      const std::int64_t alpha = values[(4 * pixel) + 3];
      for (std::int64_t colour = 0; colour < 3; ++colour) {
        const std::int64_t sum = (values[(4 * pixel) + colour] * alpha) + (grey * (opaque - alpha));
        values[(3 * pixel) + colour] = static_cast<Value>((sum + (opaque / 2)) / opaque);
      }
    }
  });
}

}  // namespace trainctl
