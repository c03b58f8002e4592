#include "data/image/image_depth.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/image/image_transform.h"

namespace trainctl {

namespace {

/// Photographs have about 0.25, and 14 bits of them in 16 have 0.06.
constexpr double least_full_range_stddev = 0.075;

bool has_narrow_range(const DataInfo& info) {
  return !info.stddev.empty() && std::ranges::max(info.stddev) < least_full_range_stddev;
}

/// The mean of each channel and of its squares, over the files that have the depth of `info`.
std::pair<std::vector<double>, std::vector<double>> moments_of(std::span<const std::string> files, DataInfo info) {
  info.mean.clear();
  info.stddev.clear();
  const auto channels = static_cast<std::size_t>(info.input_shape[0]);
  const auto plane = static_cast<std::size_t>(info.input_shape[1] * info.input_shape[2]);
  std::vector<float> sample(channels * plane);
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  double count = 0;
  for (const std::string& file : files) {
    try {
      const std::string bytes = read_image_file(file);
      if (EncodedImage(bytes).bit_depth() != info.bit_depth) continue;
      transform_image(bytes, info, {}, std::nullopt, sample.data());
    } catch (const std::runtime_error&) {
      continue;  // It is reported when its batch comes.
    }
    for (std::size_t i = 0; i < sample.size(); ++i) {
      const double value = sample[i];
      sums[i / plane] += value;
      squares[i / plane] += value * value;
    }
    count += static_cast<double>(plane);
  }
  if (count == 0) return {};
  for (double& sum : sums) sum /= count;
  for (double& sum : squares) sum /= count;
  return {sums, squares};
}

}  // namespace

int usual_bit_depth(std::span<const std::string> files) {
  std::int64_t lead_of_16 = 0;
  for (const std::string& file : files) {
    try {
      lead_of_16 += EncodedImage(read_image_file(file)).bit_depth() == 16 ? 1 : -1;
    } catch (const std::runtime_error&) {
      continue;  // It is reported when its batch comes.
    }
  }
  return lead_of_16 > 0 ? 16 : 8;
}

bool fit_narrow_statistics(std::span<const std::string> files, DataInfo& info) {
  constexpr double one_count = 1.0 / 65535;
  auto [mean, stddev] = moments_of(files, info);
  if (mean.empty()) return false;
  for (std::size_t channel = 0; channel < mean.size(); ++channel) {
    const double variance = stddev[channel] - (mean[channel] * mean[channel]);
    stddev[channel] = std::sqrt(std::max(variance, one_count * one_count));
  }
  // A model that was trained on such data has statistics that suit it already.
  const double largest = std::ranges::max(stddev);
  if (largest >= least_full_range_stddev || 3 * largest >= std::ranges::max(info.stddev)) return false;
  // An empty channel must not be blown up by its own deviation.
  for (double& deviation : stddev) deviation = std::max(deviation, largest / 100);
  info.mean = std::move(mean);
  info.stddev = std::move(stddev);
  return true;
}

Image decode_for_model(const EncodedImage& encoded, ImageRequest request, const DataInfo& info) {
  constexpr std::uint16_t largest_of_14_bits = 16383;
  request.rounds_to_8_bits = info.bit_depth == rounded_bit_depth;
  if (info.bit_depth == 16 && encoded.bit_depth() == 8 && has_narrow_range(info)) {
    throw BadImage("it has 8 bits, but the model takes images that fill a small part of 16, so its scale is unknown");
  }
  if (info.bit_depth == 8 && encoded.bit_depth() == 16) {
    const Image bare = encoded.decode({});  // A background would pass for its brightest value.
    const int brightest = bare.with_values([&](const auto* values) -> int {
      return *std::max_element(values, values + (3 * bare.box.width * bare.box.height));
    });
    if (brightest <= largest_of_14_bits) {
      throw BadImage(cat("it has 16 bits and values up to ", brightest,
                         ", but the model takes images of 8 bits, for which it would be nearly black"));
    }
  }
  return encoded.decode(request);
}

}  // namespace trainctl
