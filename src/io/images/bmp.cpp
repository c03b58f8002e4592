#include <sys/mman.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "io/files/byte_order.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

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

}  // namespace

bool is_bmp(std::string_view bytes) { return bytes.starts_with("BM"); }

ImageHeader bmp_header(std::string_view bytes) {
  constexpr std::uint32_t os2_header_size = 12;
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

}  // namespace trainctl
