#include <sys/mman.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.h"
#include "io/files/byte_order.h"
#include "io/images/image_samples.h"

namespace trainctl {

namespace {

constexpr std::uint32_t os2_header_size = 12;

/// libjpeg-turbo loads a BMP only by name, and an image in a tar shard has none.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(::memfd_create("bmp", MFD_CLOEXEC)) {}
  MemoryFile(MemoryFile&&) = delete;
  ~MemoryFile() { ::close(descriptor_); }

  std::string path() const { return cat("/proc/self/fd/", descriptor_); }

 private:
  int descriptor_;
};

/// BMP has no other way to store grey.
bool is_grey_ramp(const std::vector<std::uint32_t>& palette, int bits) {
  const std::uint32_t step = 255 / ((1U << bits) - 1);
  for (std::uint32_t index = 0; index < palette.size(); ++index) {
    if (palette[index] != index * step * 0x010101U) return false;
  }
  return true;
}

}  // namespace

bool is_bmp(std::string_view bytes) { return bytes.starts_with("BM"); }

ImageHeader bmp_header(std::string_view bytes) {
  const auto number = [&](std::size_t at, std::size_t width) { return number_at(bytes, at, width, false); };
  const bool is_os2 = number(14, 4) == os2_header_size;
  if (const std::uint32_t bits = number(is_os2 ? 24 : 28, 2); bits != 8 && bits != 24 && bits != 32) {
    throw BadImage(cat("it is a BMP with ", counted(bits, "bit"), " a pixel, and 8, 24 or 32 are read"));
  }
  if (is_os2) return {number(18, 2), number(20, 2)};
  const auto height = static_cast<std::int32_t>(number(22, 4));
  if (height < 0) throw BadImage("it is a BMP whose rows go from the top down, which is not read");
  if (number(30, 4) != 0) throw BadImage("it is a BMP with compression or bit fields, which is not read");
  return {number(18, 4), height};
}

Image decode_bmp(std::string_view bytes, const ImageRequest& /*request*/) {
  const MemoryFile file;
  File::to_append(file.path()).write(bytes);
  const std::unique_ptr<void, void (*)(void*)> handle(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  if (!handle) throw std::bad_alloc();
  int width = 0;
  int height = 0;
  int format = TJPF_RGB;
  const std::unique_ptr<unsigned char, void (*)(void*)> pixels(
      tj3LoadImage8(handle.get(), file.path().c_str(), &width, 1, &height, &format), tj3Free);
  // The library keeps the cause in a handle of its own, so `bmp_header` names those that it can.
  if (!pixels) throw BadImage("it is truncated or damaged");
  Image image(width, height);
  std::copy_n(pixels.get(), 3 * image.box.width * image.box.height, image.pixels.get());
  return image;
}

/// libjpeg-turbo gives only the colours of a palette, so indices are read here.
ImageSamples bmp_samples(std::string_view bytes) {
  constexpr std::size_t file_header_size = 14;
  const auto number = [&](std::size_t at, std::size_t width) { return number_at(bytes, at, width, false); };
  const bool is_os2 = number(14, 4) == os2_header_size;
  const auto bits = static_cast<int>(number(is_os2 ? 24 : 28, 2));
  if (bits != 1 && bits != 4 && bits != 8) return samples_of(EncodedImage(bytes).decode({}));
  if (!is_os2 && number(30, 4) != 0) throw BadImage("it is a BMP with compression, which is not read");

  const std::int64_t signed_height = static_cast<std::int32_t>(is_os2 ? number(20, 2) : number(22, 4));
  ImageSamples samples{.width = number(18, is_os2 ? 2 : 4), .height = std::abs(signed_height), .bit_depth = bits};
  const std::int64_t row_size = ((samples.width * bits) + 31) / 32 * 4;
  const std::int64_t start = number(10, 4);
  require_image_size(samples.width, samples.height);
  if (start + (row_size * samples.height) > std::ssize(bytes)) throw BadImage("it is truncated or damaged");
  const std::uint32_t stated_colours = is_os2 ? 0 : number(46, 4);
  const std::size_t colours = stated_colours == 0 ? 1U << bits : std::min(stated_colours, 1U << bits);
  for (std::size_t index = 0; index < colours; ++index) {
    samples.palette.push_back(number(file_header_size + number(14, 4) + (index * (is_os2 ? 3 : 4)), 3));
  }
  if (is_grey_ramp(samples.palette, bits)) samples.palette.clear();
  const auto* rows = reinterpret_cast<const std::uint8_t*>(bytes.data()) + start;
  for (std::int64_t y = 0; y < samples.height; ++y) {
    const std::int64_t row = signed_height < 0 ? y : samples.height - 1 - y;
    unpack_samples(rows + (row * row_size), samples.width, bits, samples.values);
  }
  return samples;
}

}  // namespace trainctl
