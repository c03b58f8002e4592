#include "objectives/dense/pictures.h"

#include <algorithm>

namespace trainctl {

Image picture_of(const WholeImage& image) {
  const std::string bytes = read_image_file(image.file);
  Image decoded = EncodedImage(bytes).decode({});
  if (decoded.bit_depth == 8) return decoded;
  Image picture(decoded.box.width, decoded.box.height);
  decoded.with_values([&](const auto* values) {
    const auto* end = values + (3 * decoded.box.width * decoded.box.height);
    const int white = std::max<int>(*std::max_element(values, end), 1);
    std::transform(values, end, picture.pixels.get(),
                   [&](int value) { return static_cast<std::uint8_t>(255 * value / white); });
  });
  return picture;
}

}  // namespace trainctl
