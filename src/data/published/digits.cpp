#include "data/published/digits.h"

#include "data/image/byte_images.h"

namespace trainctl {
namespace {

constexpr std::size_t pixels_per_image = 64;
constexpr std::array<char, 1797 * (pixels_per_image + 1)> rows = {
#include "data/published/digits_data.inc"
};

}  // namespace

DataInfo Digits::published_info() const {
  return {.input_shape = {1, 8, 8}, .target = {.num_classes = 10}, .divisor = 16};
}

std::int64_t Digits::published_size(bool train) const { return read({}, train)->size(); }

DatasetPtr Digits::read(const std::filesystem::path& /*folder*/, bool train) const {
  std::string pixels;
  std::vector<std::int64_t> labels;
  std::array<int, 10> seen{};
  for (std::size_t start = 0; start < rows.size(); start += pixels_per_image + 1) {
    const auto digit = static_cast<std::uint8_t>(rows.at(start + pixels_per_image));
    const bool is_test_sample = ++seen.at(digit) % 5 == 0;
    if (is_test_sample == train) continue;
    pixels.append(&rows.at(start), pixels_per_image);
    labels.push_back(digit);
  }
  return std::make_shared<ByteImages>(published_info(), std::move(pixels), std::move(labels));
}

}  // namespace trainctl
