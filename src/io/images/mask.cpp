#include "io/images/mask.h"

#include <turbojpeg.h>
#include <webp/decode.h>

#include <algorithm>

#include "io/images/image_samples.h"
#include "io/images/orientation.h"

namespace trainctl {

namespace {

const std::uint8_t* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

ImageSamples jpeg_samples(std::string_view bytes) {
  ImageSamples samples = samples_of(decode_jpeg(bytes, {}));
  const std::unique_ptr<void, void (*)(void*)> handle(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  if (!handle) throw std::bad_alloc();
  tj3DecompressHeader(handle.get(), unsigned_bytes(bytes), bytes.size());
  samples.is_lossy = tj3Get(handle.get(), TJPARAM_LOSSLESS) != 1;
  if (tj3Get(handle.get(), TJPARAM_COLORSPACE) != TJCS_GRAY) return samples;
  const std::size_t count = samples.values.size() / 3;
  for (std::size_t pixel = 0; pixel < count; ++pixel) samples.values[pixel] = samples.values[3 * pixel];
  samples.values.resize(count);
  samples.channels = 1;
  return samples;
}

ImageSamples webp_samples(std::string_view bytes) {
  constexpr int lossless_format = 2;
  WebPBitstreamFeatures features{};
  WebPGetFeatures(unsigned_bytes(bytes), bytes.size(), &features);
  int width = 0;
  int height = 0;
  const std::unique_ptr<std::uint8_t, void (*)(void*)> pixels(
      WebPDecodeRGBA(unsigned_bytes(bytes), bytes.size(), &width, &height), WebPFree);
  if (!pixels) throw BadImage("it is truncated or damaged");
  ImageSamples samples{.width = width, .height = height, .channels = 4, .is_lossy = features.format != lossless_format};
  samples.values.assign(pixels.get(), pixels.get() + (4 * samples.width * samples.height));
  return samples;
}

/// Colours of 16 bits are taken if they are 8-bit ones, scaled up or not.
void narrow_colours(ImageSamples& samples) {
  const auto channels = static_cast<std::size_t>(samples.channels);
  const auto is_colour = [&](std::size_t index) { return index % channels < 3; };
  bool is_small = true;
  bool is_scaled = true;
  for (std::size_t i = 0; i < samples.values.size(); ++i) {
    const std::uint16_t value = samples.values[i];
    is_small = is_small && (!is_colour(i) || value < 256);
    is_scaled = is_scaled && (!is_colour(i) || value % 257 == 0 || value % 256 == 0);
  }
  if (!is_small && !is_scaled) throw BadImage("its colours need 16 bits each, and a mask's may have 8");
  for (std::size_t i = 0; i < samples.values.size(); ++i) {
    if (is_colour(i) && !is_small) samples.values[i] /= 256;
  }
}

void apply_alpha(const ImageSamples& samples, StoredMask& mask) {
  const auto channels = static_cast<std::size_t>(samples.channels);
  const auto alpha = [&](std::size_t pixel) { return samples.values[(pixel * channels) + channels - 1]; };
  const unsigned opaque = (1U << samples.bit_depth) - 1;
  bool is_opaque = true;
  bool is_constant = true;
  bool shows_only_black = true;
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    is_opaque = is_opaque && alpha(pixel) == opaque;
    is_constant = is_constant && mask.values[pixel] == mask.values[0];
    shows_only_black = shows_only_black && (alpha(pixel) == 0 || mask.values[pixel] == 0);
  }
  if (is_opaque) return;
  const bool is_alpha_the_mask = is_constant || shows_only_black;
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    if (is_alpha_the_mask || alpha(pixel) == 0) mask.values[pixel] = alpha(pixel);
  }
  if (!is_alpha_the_mask) return;
  mask.encoding = MaskEncoding::grey;
  mask.bit_depth = samples.bit_depth;
}

StoredMask mask_of(ImageSamples samples) {
  StoredMask mask{.width = samples.width,
                  .height = samples.height,
                  .encoding = samples.palette.empty() ? MaskEncoding::grey : MaskEncoding::palette,
                  .bit_depth = samples.bit_depth,
                  .palette = samples.palette,
                  .is_lossy = samples.is_lossy};
  const bool is_colour = samples.channels >= 3;
  if (is_colour) {
    if (samples.bit_depth == 16) narrow_colours(samples);
    mask.encoding = MaskEncoding::colour;
    mask.bit_depth = 8;
  }
  mask.values.resize(static_cast<std::size_t>(mask.width * mask.height));
  const std::uint16_t* pixel = samples.values.data();
  for (std::uint32_t& value : mask.values) {
    value = is_colour ? packed_colour(pixel[0], pixel[1], pixel[2]) : pixel[0];
    pixel += samples.channels;
  }
  if (samples.channels % 2 == 0) apply_alpha(samples, mask);
  // Pillow may write indices beyond the palette, and shows them as black.
  if (mask.encoding == MaskEncoding::palette) {
    mask.palette.resize(std::max<std::size_t>(mask.palette.size(), std::ranges::max(mask.values) + 1));
  }
  return mask;
}

void turn_mask(StoredMask& mask, const Orientation& orientation) {
  const std::vector<std::uint32_t> stored = mask.values;
  const std::int64_t stored_width = mask.width;
  const std::int64_t stored_height = mask.height;
  if (orientation.swaps_axes) std::swap(mask.width, mask.height);
  std::uint32_t* out = mask.values.data();
  for (std::int64_t y = 0; y < mask.height; ++y) {
    for (std::int64_t x = 0; x < mask.width; ++x) {
      *out++ = stored[static_cast<std::size_t>(orientation.stored_pixel(x, y, stored_width, stored_height))];
    }
  }
}

ImageSamples mask_samples(std::string_view bytes) {
  // A mask in these may have types of samples that an image may not.
  if (is_bmp(bytes)) return bmp_samples(bytes);
  if (is_tiff(bytes)) return tiff_samples(bytes);
  const EncodedImage image(bytes);
  auto* read_samples = webp_samples;
  if (bytes.starts_with("\x89PNG")) read_samples = png_samples;
  if (bytes.starts_with("\xff\xd8")) read_samples = jpeg_samples;
  ImageSamples samples = read_samples(bytes);
  samples.orientation = image.orientation();
  return samples;
}

}  // namespace

StoredMask decode_mask(std::string_view bytes) {
  ImageSamples samples = mask_samples(bytes);
  const int orientation = samples.orientation;
  StoredMask mask = mask_of(std::move(samples));
  return turned_mask(std::move(mask), orientation);
}

StoredMask turned_mask(StoredMask mask, int orientation) {
  if (orientation > 1) turn_mask(mask, Orientation(orientation));
  return mask;
}

std::string encode_mask_png(const StoredMask& mask) {
  const bool is_colour = mask.encoding == MaskEncoding::colour;
  ImageSamples samples{mask.width, mask.height, is_colour ? 3 : 1, is_colour ? 8 : mask.bit_depth};
  const std::uint32_t largest = mask.values.empty() ? 0 : std::ranges::max(mask.values);
  if (std::ssize(mask.values) != mask.width * mask.height || largest >> (samples.channels * samples.bit_depth) != 0) {
    throw std::logic_error("a mask's values do not fit its size and depth");
  }
  if (mask.encoding == MaskEncoding::palette) {
    samples.palette = mask.palette;
    samples.palette.resize(std::clamp<std::size_t>(mask.palette.size(), largest + 1, std::size_t{1} << mask.bit_depth));
  }
  samples.values.reserve(mask.values.size() * static_cast<std::size_t>(samples.channels));
  for (const std::uint32_t value : mask.values) {
    if (is_colour) {
      samples.values.push_back(static_cast<std::uint8_t>(value >> 16U));
      samples.values.push_back(static_cast<std::uint8_t>(value >> 8U));
    }
    samples.values.push_back(static_cast<std::uint16_t>(is_colour ? value & 0xffU : value));
  }
  return write_png(samples);
}

std::string encode_png(const Image& image) { return write_png(samples_of(image)); }

bool is_own_png(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (!bytes.starts_with("\x89PNG") || bytes.find("tEXtSoftware\0trainctl"sv) == std::string_view::npos) return false;
  // An editor may keep that mark, but does not write the same bytes.
  try {
    return encode_mask_png(decode_mask(bytes)) == bytes;
  } catch (const BadImage&) {
    return false;
  }
}

}  // namespace trainctl
