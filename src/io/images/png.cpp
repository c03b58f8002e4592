#include <png.h>

#include <array>
#include <bit>
#include <vector>

#include "io/files/byte_order.h"
#include "io/images/image_samples.h"

namespace trainctl {

namespace {

using PngFailure = std::array<char, 200>;

void note_png_failure(png_structp png, png_const_charp message) {
  auto& failure = *static_cast<PngFailure*>(png_get_error_ptr(png));
  std::string_view(message).copy(failure.data(), failure.size() - 1);
  png_longjmp(png, 1);
}

void ignore_png_warning(png_structp /*png*/, png_const_charp /*warning*/) {}

/// libpng's handle on bytes in memory.
struct PngReader {
  explicit PngReader(std::string_view bytes)
      : rest(bytes),
        png(png_create_read_struct(PNG_LIBPNG_VER_STRING, &failure, note_png_failure, ignore_png_warning)),
        info(png_create_info_struct(png)) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, &rest, [](png_structp reader, png_bytep out, std::size_t size) {
      std::string_view& unread = *static_cast<std::string_view*>(png_get_io_ptr(reader));
      if (unread.size() < size) png_error(reader, "it is truncated");
      unread.remove_prefix(unread.copy(reinterpret_cast<char*>(out), size));
    });
  }
  PngReader(PngReader&&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  void require(bool has_succeeded) const {
    if (!has_succeeded) throw BadImage(failure.data());
  }

  std::string_view rest;
  PngFailure failure{};
  png_structp png;
  png_infop info;
};

/// Whether `calls` to libpng succeed. It leaves by longjmp, so nothing in them may have a destructor.
bool png_succeeds(png_structp png, const auto& calls) {
  // NOLINTNEXTLINE(bugprone-setjmp-longjmp, modernize-avoid-setjmp-longjmp): libpng's way
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  calls();
  return true;
}

std::vector<png_bytep> png_rows(std::uint8_t* pixels, std::int64_t height, std::size_t row_size) {
  std::vector<png_bytep> rows(static_cast<std::size_t>(height));
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = pixels + (row * row_size);
  return rows;
}

void read_rows(png_structp png, png_infop info, png_bytepp rows, std::size_t row_size, bool keeps_alpha,
               int bit_depth) {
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
  std::vector<png_bytep> rows = png_rows(image.pixels.get(), header.height, row_size);
  PngReader reader(bytes);
  const auto read = [&] { read_rows(reader.png, reader.info, rows.data(), row_size, channels == 4, image.bit_depth); };
  reader.require(png_succeeds(reader.png, read));
  if (request.background) blend_onto(image, *request.background);
  return image;
}

ImageSamples png_samples(std::string_view bytes) {
  PngReader reader(bytes);
  png_structp png = reader.png;
  png_infop info = reader.info;
  ImageSamples samples;
  reader.require(png_succeeds(png, [&] {
    png_read_info(png, info);
    samples.bit_depth = png_get_bit_depth(png, info);
    png_set_packing(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  }));
  samples.width = png_get_image_width(png, info);
  samples.height = png_get_image_height(png, info);
  samples.channels = png_get_channels(png, info);
  if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) {
    png_colorp colours = nullptr;
    int count = 0;
    png_get_PLTE(png, info, &colours, &count);
    for (int i = 0; i < count; ++i) {
      samples.palette.push_back(packed_colour(colours[i].red, colours[i].green, colours[i].blue));
    }
  }
  const std::size_t row_size = png_get_rowbytes(png, info);
  std::vector<std::uint8_t> stored(row_size * static_cast<std::size_t>(samples.height));
  std::vector<png_bytep> rows = png_rows(stored.data(), samples.height, row_size);
  reader.require(png_succeeds(png, [&] { png_read_image(png, rows.data()); }));
  if (samples.bit_depth < 16) {
    samples.values.assign(stored.begin(), stored.end());
    return samples;
  }
  samples.values.resize(stored.size() / 2);
  for (std::size_t i = 0; i < samples.values.size(); ++i) {
    samples.values[i] = static_cast<std::uint16_t>((stored[2 * i] * 256) + stored[(2 * i) + 1]);
  }
  return samples;
}

std::string write_png(const ImageSamples& samples) {
  std::vector<std::uint8_t> stored;
  for (const std::uint16_t value : samples.values) {
    if (samples.bit_depth == 16) stored.push_back(static_cast<std::uint8_t>(value / 256));
    stored.push_back(static_cast<std::uint8_t>(value));
  }
  const auto row_size = static_cast<std::size_t>(samples.width * samples.channels * (samples.bit_depth == 16 ? 2 : 1));
  std::vector<png_bytep> rows = png_rows(stored.data(), samples.height, row_size);
  std::vector<png_color> palette;
  palette.reserve(samples.palette.size());
  for (const std::uint32_t colour : samples.palette) {
    palette.push_back(
        {static_cast<png_byte>(colour >> 16U), static_cast<png_byte>(colour >> 8U), static_cast<png_byte>(colour)});
  }
  int type = palette.empty() ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_PALETTE;
  if (samples.channels == 3) type = PNG_COLOR_TYPE_RGB;

  std::string bytes;
  PngFailure failure{};
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &failure, note_png_failure, ignore_png_warning);
  png_infop info = png_create_info_struct(png);
  if (info == nullptr) throw std::bad_alloc();
  const auto append_bytes = [](png_structp writer, png_bytep data, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(reinterpret_cast<const char*>(data), size);
  };
  png_set_write_fn(png, &bytes, append_bytes, [](png_structp /*writer*/) {});
  const bool is_written = png_succeeds(png, [&] {
    png_set_IHDR(png, info, static_cast<png_uint_32>(samples.width), static_cast<png_uint_32>(samples.height),
                 samples.bit_depth, type, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (!palette.empty()) png_set_PLTE(png, info, palette.data(), static_cast<int>(palette.size()));
    // zlib's default level is several times slower on photos, for files that are a little smaller.
    if (samples.channels == 3) png_set_compression_level(png, 2);
    png_set_rows(png, info, rows.data());
    const png_text software{.compression = PNG_TEXT_COMPRESSION_NONE,
                            .key = const_cast<char*>("Software"),
                            .text = const_cast<char*>("trainctl")};
    png_set_text(png, info, &software, 1);
    png_write_png(png, info, PNG_TRANSFORM_PACKING, nullptr);
  });
  png_destroy_write_struct(&png, &info);
  if (!is_written) throw BadImage(failure.data());
  return bytes;
}

}  // namespace trainctl
