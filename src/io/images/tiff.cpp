#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <limits>
#include <vector>

#include "base/text.h"
#include "io/images/image_samples.h"

namespace trainctl {

namespace {

/// libtiff's handle on bytes in memory.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * most_image_pixels);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "r", this, read, read, seek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->bytes_.size(); }, nullptr, nullptr,
        options.get()));
    require(tiff_ != nullptr);
  }
  TiffFile(TiffFile&&) = delete;
  ~TiffFile() = default;

  TIFF* get() const { return tiff_.get(); }

  /// A tag's value, or else the format's default for it, or else `otherwise`.
  template <class Value>
  Value tag(std::uint32_t name, Value otherwise = {}) const {
    TIFFGetFieldDefaulted(get(), name, &otherwise);
    return otherwise;
  }

  void require(bool has_succeeded) const {
    if (!has_succeeded || has_lost_pixels_) throw BadImage(error_[0] != 0 ? error_.data() : "it is damaged");
  }

 private:
  static tmsize_t read(thandle_t handle, void* out, tmsize_t size) {
    TiffFile& self = *static_cast<TiffFile*>(handle);
    if (self.position_ >= self.bytes_.size()) return 0;
    const std::size_t count = self.bytes_.copy(static_cast<char*>(out), static_cast<std::size_t>(size), self.position_);
    self.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    TiffFile& self = *static_cast<TiffFile*>(handle);
    if (origin == SEEK_CUR) offset += self.position_;
    if (origin == SEEK_END) offset += self.bytes_.size();
    self.position_ = offset;
    return offset;
  }

  static int note_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list values) {
    auto& error = static_cast<TiffFile*>(handle)->error_;
    std::vsnprintf(error.data(), error.size(), format, values);
    return 1;
  }

  /// Most warnings are about tags. JPEG's are about data that ends early or is corrupt.
  static int note_warning(TIFF* tiff, void* handle, const char* module, const char* format, va_list values) {
    if (module == nullptr || std::string_view(module) != "JPEGLib") return 1;
    static_cast<TiffFile*>(handle)->has_lost_pixels_ = true;
    return note_error(tiff, handle, module, format, values);
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::array<char, 200> error_{};
  bool has_lost_pixels_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// What the samples of the first page mean. It refuses those that make no image of grey or colour.
struct Layout {
  explicit Layout(const TiffFile& file, bool is_mask = false)
      : width(file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
        bits(file.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        samples(file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        photometric(
            file.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, samples < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB)) {
    const auto format = file.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
    has_wide_labels = is_mask && is_grey() && samples == 1 && (!is_unsigned || bits > 16);
    if (!is_unsigned && !has_wide_labels) {
      throw BadImage(cat("its samples are ", format == SAMPLEFORMAT_INT ? "signed" : "floating-point",
                         ", so they have no black and white, and only unsigned integers are read"));
    }
    if (bits > 8 && bits != 16 && !has_wide_labels) {
      throw BadImage(cat("its samples have ", bits, " bits, and up to 8 or 16 are read"));
    }
    if (bits == 16 && !is_plain()) throw BadImage("it has 16 bits, but is neither grey nor RGB");

    // A tile is decoded whole, so a small image must not claim a vast one.
    constexpr std::int64_t usual_tile_limit = 4096;
    if (file.tag<std::uint32_t>(TIFFTAG_TILEWIDTH) > std::max(2 * width, usual_tile_limit) ||
        file.tag<std::uint32_t>(TIFFTAG_TILELENGTH) > std::max(2 * height, usual_tile_limit)) {
      throw BadImage("its tiles are far larger than the image");
    }

    std::uint16_t extras = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    has_alpha = extras == 1 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
    is_premultiplied = has_alpha && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    if ((extras > 0 && !has_alpha) || (is_plain() && samples != colours() + extras)) {
      throw BadImage(cat("it has ", samples, " channels, which are not just grey or colour and alpha"));
    }
  }

  bool is_grey() const { return photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE; }
  /// Whether its samples are the values themselves.
  bool is_plain() const { return bits >= 8 && (is_grey() || photometric == PHOTOMETRIC_RGB); }
  std::int64_t colours() const { return is_grey() ? 1 : 3; }
  /// The columns that `pixels` take, where those of a few bits share a byte.
  std::int64_t stored_width(std::int64_t pixels) const { return ((pixels * std::min(bits, 8)) + 7) / 8; }

  std::int64_t width;
  std::int64_t height;
  int bits;
  std::int64_t samples;
  std::uint16_t photometric;
  bool has_alpha = false;
  bool is_premultiplied = false;
  bool has_wide_labels = false;  ///< A mask of signed, floating-point or long numbers, as NumPy and ImageJ save them.
};

/// Thumbnails and the smaller levels of a pyramid are no pages.
void require_one_page(const TiffFile& file) {
  const auto is_page = [&] { return (file.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0; };
  if (!is_page()) throw BadImage("it starts with a thumbnail, as a camera's raw file does");
  if (file.tag<std::uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) throw BadImage("it is a volume");
  // ImageJ and tifffile may store a stack under one directory, and say so only in its description.
  const char* written = file.tag<const char*>(TIFFTAG_IMAGEDESCRIPTION);
  const std::string description = written == nullptr ? "" : written;
  const bool is_imagej_stack = description.starts_with("ImageJ=") &&
                               description.find("\nimages=") != std::string::npos &&
                               description.find("\nimages=1\n") == std::string::npos;
  if (is_imagej_stack || description.find(R"("truncated": true)") != std::string::npos) {
    throw BadImage("it has several pages, and a file must hold one image");
  }
  while (TIFFLastDirectory(file.get()) == 0) {
    file.require(TIFFReadDirectory(file.get()) != 0);
    if (is_page()) throw BadImage("it has several pages, and a file must hold one image");
  }
}

/// The samples of each pixel side by side, from strips or tiles that hold all the channels or one.
/// Samples of a few bits stay packed.
template <class Sample>
std::vector<Sample> read_samples(const TiffFile& file, const Layout& layout) {
  TIFF* tiff = file.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const std::int64_t width = layout.stored_width(layout.width);
  const std::int64_t block_width = is_tiled ? layout.stored_width(file.tag<std::uint32_t>(TIFFTAG_TILEWIDTH)) : width;
  const std::int64_t block_height =
      is_tiled ? file.tag<std::uint32_t>(TIFFTAG_TILELENGTH)
               : std::min<std::int64_t>(file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), layout.height);
  file.require(block_width > 0 && block_height > 0);
  const bool is_planar = file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const std::int64_t together = is_planar ? 1 : layout.samples;
  std::vector<Sample> block(static_cast<std::size_t>(block_width * block_height * together));
  std::vector<Sample> samples(static_cast<std::size_t>(width * layout.height * layout.samples));
  const auto read_block = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  std::uint32_t number = 0;
  for (std::int64_t plane = 0; plane < layout.samples; plane += together) {
    for (std::int64_t top = 0; top < layout.height; top += block_height) {
      for (std::int64_t left = 0; left < width; left += block_width) {
        const std::int64_t rows = std::min(block_height, layout.height - top);
        const auto size = static_cast<tmsize_t>(sizeof(Sample)) * rows * block_width * together;
        file.require(read_block(tiff, number++, block.data(), size) == size);
        const std::int64_t count = std::min(block_width, width - left) * together;
        for (std::int64_t row = 0; row < rows; ++row) {
          const Sample* from = block.data() + (row * block_width * together);
          Sample* to = samples.data() + ((((top + row) * width) + left) * layout.samples) + plane;
          for (std::int64_t i = 0; i < count; ++i) to[is_planar ? i * layout.samples : i] = from[i];
        }
      }
    }
  }
  return samples;
}

template <class Sample>
Image decode_plain(const TiffFile& file, const Layout& layout, const ImageRequest& request) {
  constexpr std::int64_t white = std::numeric_limits<Sample>::max();
  const std::vector<Sample> samples = read_samples<Sample>(file, layout);
  const bool blends = layout.has_alpha && request.background;
  const int channels = blends ? 4 : 3;
  Image image(layout.width, layout.height, channels, request.rounds_to_8_bits ? 8 : layout.bits);
  image.with_values([&]<class Value>(Value* out) {
    constexpr std::int64_t step = std::max<std::int64_t>(white / std::numeric_limits<Value>::max(), 1);
    for (const Sample* pixel = samples.data(); pixel != samples.data() + samples.size(); pixel += layout.samples) {
      const std::int64_t alpha = layout.has_alpha ? pixel[layout.samples - 1] : white;
      for (int colour = 0; colour < 3; ++colour) {
        std::int64_t value = pixel[layout.is_grey() ? 0 : colour];
        if (layout.is_premultiplied && alpha > 0) value = std::min(value * white / alpha, white);
        if (layout.photometric == PHOTOMETRIC_MINISWHITE) value = white - value;
        *out++ = static_cast<Value>((value + (step / 2)) / step);
      }
      if (blends) *out++ = static_cast<Value>((alpha + (step / 2)) / step);
    }
  });
  if (blends) blend_onto(image, *request.background);
  return image;
}

/// libtiff converts palettes, YCbCr, CMYK and samples of a few bits. It would round 16 bits, and multiply by alpha.
Image decode_converted(const TiffFile& file, const Layout& layout) {
  if (layout.has_alpha) throw BadImage("it has alpha, but is not grey or RGB of 8 or 16 bits");
  std::vector<std::uint32_t> pixels(static_cast<std::size_t>(layout.width * layout.height));
  // Asked for the file's own orientation, it leaves the rows as they are stored.
  file.require(TIFFReadRGBAImageOriented(file.get(), static_cast<std::uint32_t>(layout.width),
                                         static_cast<std::uint32_t>(layout.height), pixels.data(),
                                         file.tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1) != 0);
  Image image(layout.width, layout.height);
  std::uint8_t* out = image.pixels.get();
  for (const std::uint32_t pixel : pixels) {
    for (const std::uint32_t value : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *out++ = static_cast<std::uint8_t>(value);
    }
  }
  return image;
}

template <class Number>
std::vector<std::uint16_t> read_labels(const TiffFile& file, const Layout& layout) {
  const std::vector<Number> numbers = read_samples<Number>(file, layout);
  std::vector<std::uint16_t> labels;
  labels.reserve(numbers.size());
  for (const Number number : numbers) {
    const auto value = static_cast<double>(number);
    if (value < 0 || value > std::numeric_limits<std::uint16_t>::max() || value != std::floor(value)) {
      throw BadImage(cat("it has the value ", value, ", and a mask's must be whole numbers from 0 to 65,535"));
    }
    labels.push_back(static_cast<std::uint16_t>(value));
  }
  return labels;
}

std::vector<std::uint16_t> read_wide_labels(const TiffFile& file, const Layout& layout) {
  const auto format = file.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  if (format == SAMPLEFORMAT_IEEEFP && layout.bits == 32) return read_labels<float>(file, layout);
  if (format == SAMPLEFORMAT_IEEEFP && layout.bits == 64) return read_labels<double>(file, layout);
  if (format == SAMPLEFORMAT_INT || format == SAMPLEFORMAT_UINT) {
    if (layout.bits == 16) return read_labels<std::int16_t>(file, layout);
    if (layout.bits == 32) return read_labels<std::int32_t>(file, layout);
    if (layout.bits == 64) return read_labels<std::int64_t>(file, layout);
  }
  throw BadImage("its type of numbers is not read; save it as unsigned integers of 8 or 16 bits");
}

std::vector<std::uint32_t> tiff_palette(const TiffFile& file, int bits) {
  const std::uint16_t* red = nullptr;
  const std::uint16_t* green = nullptr;
  const std::uint16_t* blue = nullptr;
  file.require(TIFFGetField(file.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
  std::vector<std::uint32_t> palette(std::size_t{1} << bits);
  // The format asks for 16 bits, but some writers store 8.
  bool has_16_bits = false;
  for (std::size_t i = 0; i < palette.size(); ++i) has_16_bits |= std::max({red[i], green[i], blue[i]}) > 255;
  const std::uint32_t step = has_16_bits ? 256 : 1;
  for (std::size_t i = 0; i < palette.size(); ++i) {
    palette[i] = packed_colour(red[i] / step, green[i] / step, blue[i] / step);
  }
  return palette;
}

}  // namespace

bool is_tiff(std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr std::array starts = {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv};
  return std::ranges::count(starts, bytes.substr(0, 4)) > 0;
}

ImageHeader tiff_header(std::string_view bytes) {
  const TiffFile file(bytes);
  const Layout layout(file);
  const ImageHeader header{.width = layout.width,
                           .height = layout.height,
                           .orientation = file.tag<std::uint16_t>(TIFFTAG_ORIENTATION),
                           .bit_depth = std::max(layout.bits, 8)};
  require_one_page(file);
  return header;
}

Image decode_tiff(std::string_view bytes, const ImageRequest& request) {
  const TiffFile file(bytes);
  const Layout layout(file);
  if (!layout.is_plain()) return decode_converted(file, layout);
  return layout.bits == 16 ? decode_plain<std::uint16_t>(file, layout, request)
                           : decode_plain<std::uint8_t>(file, layout, request);
}

ImageSamples tiff_samples(std::string_view bytes) {
  const TiffFile file(bytes);
  const Layout layout(file, true);
  require_image_size(layout.width, layout.height);
  const bool has_palette = layout.photometric == PHOTOMETRIC_PALETTE;
  const bool has_one_sample = layout.samples == 1 && (has_palette || layout.is_grey());
  ImageSamples samples{layout.width, layout.height, static_cast<int>(layout.samples), layout.bits};
  if (layout.has_wide_labels) {
    samples.values = read_wide_labels(file, layout);
    samples.bit_depth = 16;
  } else if (!layout.is_plain() && !has_one_sample) {
    samples = samples_of(decode_converted(file, layout));
  } else if (layout.bits == 16) {
    samples.values = read_samples<std::uint16_t>(file, layout);
  } else {
    if (!std::has_single_bit(static_cast<unsigned>(layout.bits))) {
      throw BadImage(cat("its samples have ", layout.bits, " bits, and a mask's may have 1, 2, 4, 8 or 16"));
    }
    const std::vector<std::uint8_t> packed = read_samples<std::uint8_t>(file, layout);
    const std::int64_t row_size = layout.stored_width(layout.width) * layout.samples;
    for (std::int64_t row = 0; row < layout.height; ++row) {
      unpack_samples(packed.data() + (row * row_size), layout.width * layout.samples, layout.bits, samples.values);
    }
    if (has_palette) samples.palette = tiff_palette(file, layout.bits);
  }
  const auto compression = file.tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  samples.is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
  samples.orientation = file.tag<std::uint16_t>(TIFFTAG_ORIENTATION);
  require_one_page(file);
  return samples;
}

}  // namespace trainctl
