#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace trainctl {

struct Box {
  std::int64_t left = 0;
  std::int64_t top = 0;
  std::int64_t width = 0;
  std::int64_t height = 0;
};

/// All or part of an image: row after row, with a value each of red, green and blue for a pixel.
struct Image {
  Image(std::int64_t width, std::int64_t height, int channels = 3, int bits = 8)
      : box{0, 0, width, height},
        bit_depth(bits),
        pixels(std::make_unique_for_overwrite<std::uint8_t[]>(
            static_cast<std::size_t>(width * height * channels * bits / 8))) {}

  /// Calls `visit` with a pointer to the values, whose type is that of the depth.
  decltype(auto) with_values(const auto& visit) const {
    return bit_depth == 16 ? visit(reinterpret_cast<std::uint16_t*>(pixels.get())) : visit(pixels.get());
  }

  Box box;            ///< The part that it holds, after shrinking.
  int shrinking = 1;  ///< How many of the image's pixels make one here, along each side.
  int bit_depth;      ///< 8 or 16.
  std::unique_ptr<std::uint8_t[]> pixels;
};

struct ImageRequest {
  /// A decoder may leave out what lies outside it, and may shrink the image by up to this factor.
  std::optional<Box> needed;
  double most_shrinking = 1;
  /// The grey, from 0 to 255, behind what is transparent. Without it, transparency is disregarded.
  std::optional<std::int64_t> background;
  bool rounds_to_8_bits = false;
};

struct ImageHeader {
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::string_view exif;
  int orientation = 1;  ///< As EXIF numbers them, for a format that has its own tag.
  int bit_depth = 8;    ///< 16, or 8 for any less.
};

struct BadImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// All of an image's file. Throws BadImage.
std::string read_image_file(const std::string& file);

inline constexpr std::string_view image_formats = "JPEG, PNG, WebP, TIFF or BMP";
inline constexpr std::int64_t most_image_pixels = 250'000'000;
/// Throws BadImage for no pixels, or too many.
void require_image_size(std::int64_t width, std::int64_t height);

/// As `DataInfo::bit_depth`: files of any depth are taken, and rounded to 8 bits. Checkpoints that store none have it.
inline constexpr int rounded_bit_depth = 0;

/// An image in one of `image_formats`, turned upright as its tags say. Its members throw BadImage.
class EncodedImage {
 public:
  /// `bytes` must outlive it.
  explicit EncodedImage(std::string_view bytes);

  std::int64_t width() const { return is_sideways() ? header_.height : header_.width; }
  std::int64_t height() const { return is_sideways() ? header_.width : header_.height; }
  int bit_depth() const { return header_.bit_depth; }
  /// As EXIF numbers them.
  int orientation() const { return header_.orientation; }
  Image decode(ImageRequest request) const;

 private:
  bool is_sideways() const { return header_.orientation >= 5; }

  std::string_view bytes_;
  Image (*decode_)(std::string_view, const ImageRequest&) = nullptr;
  ImageHeader header_;
};

// The formats. They leave the image as it is stored.
ImageHeader jpeg_header(std::string_view bytes);
Image decode_jpeg(std::string_view bytes, const ImageRequest& request);
ImageHeader png_header(std::string_view bytes);
Image decode_png(std::string_view bytes, const ImageRequest& request);
ImageHeader webp_header(std::string_view bytes);
Image decode_webp(std::string_view bytes, const ImageRequest& request);
ImageHeader tiff_header(std::string_view bytes);
Image decode_tiff(std::string_view bytes, const ImageRequest& request);
ImageHeader bmp_header(std::string_view bytes);
Image decode_bmp(std::string_view bytes, const ImageRequest& request);

bool is_tiff(std::string_view bytes);
bool is_bmp(std::string_view bytes);

/// Lays pixels of four values over a grey from 0 to 255, and leaves three values for each.
void blend_onto(Image& image, std::int64_t background);

}  // namespace trainctl
