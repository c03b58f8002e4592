#include "io/images/image_samples.h"

namespace trainctl {

ImageSamples samples_of(const Image& image) {
  ImageSamples samples{image.box.width, image.box.height, 3, image.bit_depth};
  const std::int64_t count = 3 * samples.width * samples.height;
  image.with_values([&](const auto* values) { samples.values.assign(values, values + count); });
  return samples;
}

void unpack_samples(const std::uint8_t* row, std::int64_t count, int bits, std::vector<std::uint16_t>& values) {
  const unsigned largest = (1U << bits) - 1;
  for (std::int64_t bit = 0; bit < count * bits; bit += bits) {
    const unsigned byte = row[bit / 8];
    values.push_back(static_cast<std::uint16_t>((byte >> (8 - bits - (bit % 8))) & largest));
  }
}

}  // namespace trainctl
