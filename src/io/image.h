#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace trainctl {

struct Box {
  std::int64_t left = 0;
  std::int64_t top = 0;
  std::int64_t width = 0;
  std::int64_t height = 0;
};

/// All or part of a picture: row after row, with a byte each of red, green and blue for a pixel.
struct Image {
  Image(std::int64_t width, std::int64_t height, int bytes_a_pixel = 3)
      : box{0, 0, width, height},
        pixels(
            std::make_unique_for_overwrite<std::uint8_t[]>(static_cast<std::size_t>(width * height * bytes_a_pixel))) {}

  Box box;            ///< The part that it holds, after shrinking.
  int shrinking = 1;  ///< How many of the picture's pixels make one here, along each side.
  std::unique_ptr<std::uint8_t[]> pixels;
};

struct ImageRequest {
  /// A decoder may leave out what lies outside it, and may shrink the picture by up to this factor.
  std::optional<Box> needed;
  double most_shrinking = 1;
  /// The grey, from 0 to 255, behind what is transparent. Without it, transparency is disregarded.
  std::optional<std::int64_t> background;
};

struct ImageHeader {
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::string_view exif;
};

struct BadImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A JPEG, PNG or WebP picture, turned upright as its EXIF data says. Its members throw BadImage.
class EncodedImage {
 public:
  /// `bytes` must outlive it.
  explicit EncodedImage(std::string_view bytes);

  std::int64_t width() const { return is_sideways() ? header_.height : header_.width; }
  std::int64_t height() const { return is_sideways() ? header_.width : header_.height; }
  Image decode(ImageRequest request) const;

 private:
  bool is_sideways() const { return orientation_ >= 5; }

  std::string_view bytes_;
  Image (*decode_)(std::string_view, const ImageRequest&) = nullptr;
  ImageHeader header_;
  int orientation_ = 1;
};

// The formats. They leave the picture as it is stored.
ImageHeader jpeg_header(std::string_view bytes);
Image decode_jpeg(std::string_view bytes, const ImageRequest& request);
ImageHeader png_header(std::string_view bytes);
Image decode_png(std::string_view bytes, const ImageRequest& request);
ImageHeader webp_header(std::string_view bytes);
Image decode_webp(std::string_view bytes, const ImageRequest& request);

/// Lays pixels of four bytes over a grey, and leaves three bytes for each.
void blend_onto(Image& image, std::int64_t background);

}  // namespace trainctl
