#include <turbojpeg.h>

#include <algorithm>
#include <string>

#include "base/text.h"
#include "io/files/byte_order.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : bytes_(bytes), handle_(tj3Init(TJINIT_DECOMPRESS), tj3Destroy) {
    constexpr int most_scans = 500;
    if (!handle_) throw std::bad_alloc();
    tj3Set(handle_.get(), TJPARAM_SCANLIMIT, most_scans);
    check(tj3DecompressHeader(handle_.get(), data(), bytes.size()));
  }

  int get(TJPARAM parameter) const { return tj3Get(handle_.get(), parameter); }

  Image decode(const ImageRequest& request) const {
    int shrinking = 1;
    while (shrinking < 8 && 2 * shrinking <= request.most_shrinking && get(TJPARAM_LOSSLESS) == 0) shrinking *= 2;
    const tjscalingfactor factor{1, shrinking};
    check(tj3SetScalingFactor(handle_.get(), factor));
    Box box{0, 0, TJSCALED(get(TJPARAM_JPEGWIDTH), factor), TJSCALED(get(TJPARAM_JPEGHEIGHT), factor)};
    if (request.needed && get(TJPARAM_SUBSAMP) >= 0 && get(TJPARAM_LOSSLESS) == 0) {
      box = crop(box, *request.needed, shrinking);
    }

    const bool is_cmyk = get(TJPARAM_COLORSPACE) == TJCS_CMYK || get(TJPARAM_COLORSPACE) == TJCS_YCCK;
    Image image(box.width, box.height, is_cmyk ? 4 : 3);
    image.box = box;
    image.shrinking = shrinking;
    check(tj3Decompress8(handle_.get(), data(), bytes_.size(), image.pixels.get(), 0, is_cmyk ? TJPF_CMYK : TJPF_RGB));
    // Inks are stored inverted, so each colour is its ink's byte times black's.
    if (is_cmyk) blend_onto(image, 0);
    return image;
  }

 private:
  const unsigned char* data() const { return reinterpret_cast<const unsigned char*>(bytes_.data()); }

  /// A crop starts at a block's edge. Its margin keeps the colours at its rim as they are in the whole image.
  Box crop(const Box& whole, const Box& needed, int shrinking) const {
    constexpr std::int64_t margin = 4;
    const std::int64_t block = tjMCUWidth[get(TJPARAM_SUBSAMP)] / shrinking;
    Box box{std::max<std::int64_t>((needed.left / shrinking) - margin, 0) / block * block,
            std::max<std::int64_t>((needed.top / shrinking) - margin, 0)};
    box.width = std::min(((needed.left + needed.width) / shrinking) + margin, whole.width) - box.left;
    box.height = std::min(((needed.top + needed.height) / shrinking) + margin, whole.height) - box.top;
    check(tj3SetCroppingRegion(handle_.get(), {static_cast<int>(box.left), static_cast<int>(box.top),
                                               static_cast<int>(box.width), static_cast<int>(box.height)}));
    return box;
  }

  /// Cameras cause harmless warnings. Those about lost pixels are errors.
  void check(int status) const {
    if (status == 0) return;
    const std::string message = tj3GetErrorStr(handle_.get());
    const auto mentions = [text = lower(message)](std::string_view words) {
      return text.find(words) != std::string::npos;
    };
    const bool has_lost_pixels = mentions("premature") || (mentions("corrupt") && !mentions("extraneous"));
    // A fatal error after a warning still has the code of a warning, but brings its own message.
    const bool is_harmless = mentions("extraneous") || mentions("warning") ||
                             mentions("invalid sos parameters for sequential") || mentions("unknown adobe") ||
                             mentions("inconsistent progression");
    if (tj3GetErrorCode(handle_.get()) != TJERR_WARNING || has_lost_pixels || !is_harmless) throw BadImage(message);
  }

  std::string_view bytes_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

std::string_view exif_in(std::string_view bytes) {
  constexpr std::uint32_t application_1 = 0xffe1;
  constexpr std::uint32_t start_of_scan = 0xffda;
  for (std::size_t at = 2; at + 4 < bytes.size() && number_at(bytes, at, 2) != start_of_scan;
       at += 2 + number_at(bytes, at + 2, 2)) {
    const std::string_view segment = bytes.substr(at + 4, number_at(bytes, at + 2, 2));
    if (number_at(bytes, at, 2) == application_1 && segment.starts_with("Exif")) return segment;
  }
  return {};
}

}  // namespace

ImageHeader jpeg_header(std::string_view bytes) {
  const Decoder decoder(bytes);
  return {decoder.get(TJPARAM_JPEGWIDTH), decoder.get(TJPARAM_JPEGHEIGHT), exif_in(bytes)};
}

Image decode_jpeg(std::string_view bytes, const ImageRequest& request) { return Decoder(bytes).decode(request); }

}  // namespace trainctl
