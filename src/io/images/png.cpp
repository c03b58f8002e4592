#include <png.h>

#include <array>
#include <bit>
#include <vector>

#include "io/files/byte_order.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

struct Reading {
  std::string_view rest;
  std::array<char, 200> failure{};
};

/// libpng leaves by longjmp, so nothing here may have a destructor.
bool read_rows(png_structp png, png_infop info, png_bytepp rows, std::size_t row_size, bool keeps_alpha,
               int bit_depth) {
  // NOLINTNEXTLINE(bugprone-setjmp-longjmp, modernize-avoid-setjmp-longjmp): libpng's way
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_read_info(png, info);
  png_set_expand(png);
  if (bit_depth == 8) png_set_scale_16(png);
  if (bit_depth == 16 && std::endian::native == std::endian::little) png_set_swap(png);
  png_set_gray_to_rgb(png);
  if (keeps_alpha) {
    png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER);
  } else {
    png_set_strip_alpha(png);
  }
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  if (png_get_rowbytes(png, info) != row_size) png_error(png, "its header is damaged");
  png_read_image(png, rows);
  return true;
}

}  // namespace

ImageHeader png_header(std::string_view bytes) {
  if (bytes.size() < 24 || bytes.substr(12, 4) != "IHDR") throw BadImage("its header is damaged");
  ImageHeader header{number_at(bytes, 16, 4), number_at(bytes, 20, 4)};
  if (number_at(bytes, 24, 1) == 16) header.bit_depth = 16;
  // A chunk is its length, its name, its data and a checksum.
  for (std::size_t at = 8; at + 12 <= bytes.size(); at += 12 + std::size_t{number_at(bytes, at, 4)}) {
    if (bytes.substr(at + 4, 4) == "eXIf") header.exif = bytes.substr(at + 8, number_at(bytes, at, 4));
  }
  return header;
}

Image decode_png(std::string_view bytes, const ImageRequest& request) {
  const ImageHeader header = png_header(bytes);
  const int channels = request.background ? 4 : 3;
  Image image(header.width, header.height, channels, request.rounds_to_8_bits ? 8 : header.bit_depth);
  const auto row_size = static_cast<std::size_t>(header.width * channels * image.bit_depth / 8);
  std::vector<png_bytep> rows(static_cast<std::size_t>(header.height));
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = image.pixels.get() + (row * row_size);

  Reading reading{bytes};
  const auto fail = [](png_structp png, png_const_charp message) {
    auto& failure = static_cast<Reading*>(png_get_error_ptr(png))->failure;
    std::string_view(message).copy(failure.data(), failure.size() - 1);
    png_longjmp(png, 1);
  };
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reading, fail,
                                           [](png_structp /*png*/, png_const_charp /*warning*/) {});
  png_infop info = png_create_info_struct(png);
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &reading, [](png_structp reader, png_bytep out, std::size_t size) {
    std::string_view& rest = static_cast<Reading*>(png_get_io_ptr(reader))->rest;
    if (rest.size() < size) png_error(reader, "it is truncated");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), size));
  });
  const bool is_read = read_rows(png, info, rows.data(), row_size, channels == 4, image.bit_depth);
  png_destroy_read_struct(&png, &info, nullptr);
  if (!is_read) throw BadImage(reading.failure.data());
  if (request.background) blend_onto(image, *request.background);
  return image;
}

}  // namespace trainctl
