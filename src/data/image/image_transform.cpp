#include "data/image/image_transform.h"

#include <algorithm>
#include <cmath>

#include "data/image/image_depth.h"
#include "kernels/cpu/image/colour.h"
#include "kernels/cpu/image/resize.h"

namespace trainctl {

namespace {

using kernels::ResizeAxis;

struct View {
  ResizeAxis across;
  ResizeAxis down;
};

/// As Python rounds: a half goes to the even side.
std::int64_t rounded(double value) { return std::llrint(value); }

ResizeAxis centre_axis(std::int64_t length, std::int64_t resized, std::int64_t count, const DataInfo& info) {
  const double step = static_cast<double>(length) / static_cast<double>(resized);
  const std::int64_t margin =
      info.rounds_as_transformers ? (resized - count) / 2 : rounded(static_cast<double>(resized - count) / 2);
  return {static_cast<double>(margin) * step, step, 0, length, count};
}

/// torchvision's Resize, then CenterCrop. The image is made large enough to cover the crop.
View centre_view(std::int64_t width, std::int64_t height, const DataInfo& info) {
  const std::int64_t out_height = info.input_shape[1];
  const std::int64_t out_width = info.input_shape[2];
  if (info.crop_mode == CropMode::squash) {
    const std::int64_t out_shorter = std::min(out_width, out_height);
    const std::int64_t side = std::max(info.resize_size, out_shorter);
    return {centre_axis(width, side * out_width / out_shorter, out_width, info),
            centre_axis(height, side * out_height / out_shorter, out_height, info)};
  }
  const std::int64_t shorter = std::min(width, height);
  const std::int64_t side = std::max(
      {info.resize_size, ((out_width * shorter) + width - 1) / width, ((out_height * shorter) + height - 1) / height});
  return {centre_axis(width, side * width / shorter, out_width, info),
          centre_axis(height, side * height / shorter, out_height, info)};
}

/// torchvision's RandomResizedCrop, with shapes from 3/4 to 4/3 of the sample's own.
View random_view(std::int64_t width, std::int64_t height, const DataInfo& info, double least_area, RandomKey key) {
  constexpr double stretch = 4.0 / 3;
  const double usual = static_cast<double>(info.input_shape[2]) / static_cast<double>(info.input_shape[1]);
  const auto axis = [](std::int64_t start, std::int64_t length, std::int64_t count) -> ResizeAxis {
    return {static_cast<double>(start), static_cast<double>(length) / static_cast<double>(count), start, start + length,
            count};
  };
  const auto view = [&](const Box& box) {
    return View{axis(box.left, box.width, info.input_shape[2]), axis(box.top, box.height, info.input_shape[1])};
  };
  for (std::int64_t attempt = 0; attempt < 10; ++attempt) {
    const RandomKey draws = key.with(attempt);
    const double area = static_cast<double>(width * height) * std::lerp(least_area, 1.0, double{draws.uniform(0)});
    const double ratio = usual * std::pow(stretch, (2 * draws.uniform(1)) - 1);
    const std::int64_t wide = rounded(std::sqrt(area * ratio));
    const std::int64_t high = rounded(std::sqrt(area / ratio));
    if (wide < 1 || wide > width || high < 1 || high > height) continue;
    return view({draws.below(2, width - wide + 1), draws.below(3, height - high + 1), wide, high});
  }
  const std::int64_t wide = std::clamp<std::int64_t>(rounded(static_cast<double>(height) * usual * stretch), 1, width);
  const std::int64_t high = std::clamp<std::int64_t>(rounded(static_cast<double>(width) / usual * stretch), 1, height);
  return view({(width - wide) / 2, (height - high) / 2, wide, high});
}

/// The first pixel that an axis draws on, and how many.
std::pair<std::int64_t, std::int64_t> span_of(const ResizeAxis& axis, Interpolation interpolation) {
  const double reach = (axis.step + 1) * kernels::filter_support(interpolation);
  const std::int64_t first = std::max(axis.low, static_cast<std::int64_t>(axis.start - reach));
  const auto end = static_cast<std::int64_t>(axis.start + (axis.step * static_cast<double>(axis.count)) + reach + 1);
  return {first, std::min(axis.high, end) - first};
}

/// The axis in the pixels that were decoded: `length` of them from `offset` on.
ResizeAxis within(const ResizeAxis& axis, int shrinking, std::int64_t offset, std::int64_t length) {
  const std::int64_t low = std::clamp<std::int64_t>((axis.low / shrinking) - offset, 0, length - 1);
  return {(axis.start / shrinking) - static_cast<double>(offset), axis.step / shrinking, low,
          std::clamp(((axis.high + shrinking - 1) / shrinking) - offset, low + 1, length), axis.count};
}

/// torchvision's ColorJitter: the four changes in a random order.
void jitter(kernels::ColourPlanes image, const ColourJitter& amounts, RandomKey key) {
  std::array<std::int64_t, 4> order = {0, 1, 2, 3};
  key.with("order").shuffle(order);
  for (const std::int64_t change : order) {
    const auto between = [&](double low, double high) {
      return static_cast<float>(std::lerp(low, high, double{key.uniform(change)}));
    };
    const auto factor = [&](double amount) { return between(std::max(0.0, 1 - amount), 1 + amount); };
    if (change == 0 && amounts.brightness > 0) kernels::scale_brightness(image, factor(amounts.brightness));
    if (change == 1 && amounts.contrast > 0) kernels::scale_contrast(image, factor(amounts.contrast));
    if (change == 2 && amounts.saturation > 0) kernels::scale_saturation(image, factor(amounts.saturation));
    if (change == 3 && amounts.hue > 0) kernels::shift_hue(image, between(-amounts.hue, amounts.hue));
  }
}

}  // namespace

void write_channels(kernels::ColourPlanes planes, const DataInfo& info, const ColourJitter& amounts,
                    std::optional<RandomKey> key, float* out) {
  const auto channels = static_cast<std::size_t>(info.input_shape[0]);
  const std::int64_t plane = planes.size;
  if (key) jitter(planes, amounts, key->with("colour"));
  if (channels == 1) kernels::make_grey(planes);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const std::int64_t start = static_cast<std::int64_t>(channel) * plane;
    kernels::standardise(planes.values + start, plane, static_cast<float>(info.mean.empty() ? 0 : info.mean[channel]),
                         static_cast<float>(info.stddev.empty() ? 1 : info.stddev[channel]), out + start);
  }
}

void transform_image(std::string_view bytes, const DataInfo& info, const ImageAugmentation& augmentation,
                     std::optional<RandomKey> key, float* out) {
  const EncodedImage encoded(bytes);
  const bool is_cropped_at_random = key && augmentation.random_crop;
  const auto [across, down] = is_cropped_at_random ? random_view(encoded.width(), encoded.height(), info,
                                                                 *augmentation.random_crop, key->with("crop"))
                                                   : centre_view(encoded.width(), encoded.height(), info);
  const auto [left, width] = span_of(across, info.interpolation);
  const auto [top, height] = span_of(down, info.interpolation);
  // JPEG's own shrinking is much faster, but is not torchvision's filter. Beside a random crop, that is lost in the
  // noise.
  const bool may_shrink = is_cropped_at_random && info.interpolation != Interpolation::nearest;
  const Image image = decode_for_model(
      encoded, {Box{left, top, width, height}, may_shrink ? std::min(across.step, down.step) : 1, info.background},
      info);

  const auto channels = static_cast<std::size_t>(info.input_shape[0]);
  const std::int64_t plane = across.count * down.count;
  std::vector<float> colours(channels == 3 ? 0 : static_cast<std::size_t>(3 * plane));
  const kernels::ColourPlanes planes{channels == 3 ? out : colours.data(), plane};
  const bool is_mirrored = key && augmentation.flip && key->with("flip").below(0, 2) == 1;
  kernels::resize_image(image, within(across, image.shrinking, image.box.left, image.box.width),
                        within(down, image.shrinking, image.box.top, image.box.height), info.interpolation, is_mirrored,
                        planes.values, info.rounds_as_transformers);
  write_channels(planes, info, augmentation.jitter, key, out);
}

}  // namespace trainctl
