#include "data/image/image_keys.h"

#include "base/log.h"
#include "data/image/channel_statistics.h"
#include "data/image/image_depth.h"
#include "data/image/image_files.h"

namespace trainctl {

namespace {

/// A value for each channel: the written ones, the model's, or ImageNet's. Grey takes the mean of the colours'.
std::vector<double> statistic(const std::string& key, const std::optional<std::vector<double>>& written,
                              const std::vector<double>& fitted, const std::vector<double>& usual,
                              std::size_t channels) {
  if (!written && fitted.size() == channels) return fitted;
  const std::vector<double>& colours = fitted.size() == 3 ? fitted : usual;
  if (!written) return channels == 3 ? colours : std::vector{(colours[0] + colours[1] + colours[2]) / 3};
  if (written->size() != 1 && written->size() != channels) {
    throw BadKey(key, "has ", written->size(), " values; give one, or one for each of the channels");
  }
  return written->size() == 1 ? std::vector(channels, written->front()) : *written;
}

}  // namespace

void ImageLevels::describe(Fields& f) {
  f("channels", channels, "3 for colour, 1 for grey. Default: the model's, or 3.");
  f("bit_depth", bit_depth,
    "16 keeps the depth of 16-bit files, and 8 rounds them. Default: the model's, or that of most of the files.",
    {.since = 2});
  f("mean", mean, "Taken off each channel, whose values go from 0 to 1. Default: the model's, or ImageNet's.");
  f("std", stddev, "What each channel is then divided by. Default: the model's, or ImageNet's.", {.above = 0});
}

void ImageLevels::resolve(Checker& check) const {
  if (channels && channels != 1 && channels != 3) check.fail("channels", "must be 1 or 3");
  if (bit_depth && bit_depth != 8 && bit_depth != 16) check.fail("bit_depth", "must be 8 or 16");
}

void ImageLevels::apply(DataInfo& info, bool is_unscaled) const {
  if (bit_depth) info.bit_depth = bit_depth == 16 ? 16 : rounded_bit_depth;
  info.divisor = white_of(info.bit_depth);
  info.input_shape[0] = channels.value_or(info.input_shape[0]);
  const auto count = static_cast<std::size_t>(info.input_shape[0]);
  const ChannelStatistics usual = imagenet_statistics();
  info.mean = statistic("mean", mean, is_unscaled ? std::vector(count, 0.0) : info.mean, usual.mean, count);
  info.stddev = statistic("std", stddev, is_unscaled ? std::vector(count, 1.0) : info.stddev, usual.stddev, count);
}

void ImageLevels::fit(ImageFiles& images, const std::filesystem::path& root) const {
  if (!bit_depth) images.fit_bit_depth();
  if (!mean && !stddev && images.fit_statistics()) {
    log::info(root, ": the images fill a small part of their 16 bits, so mean and std are measured on them");
  }
}

void describe_augmentation(Fields& f, bool& flip, ColourJitter& jitter) {
  f("flip", flip, "In training, mirror half of the images.");
  f("brightness", jitter.brightness, "In training, scale the brightness by up to this much more or less than 1.",
    {.min = 0});
  f("contrast", jitter.contrast, "The same for the contrast.", {.min = 0});
  f("saturation", jitter.saturation, "The same for the saturation.", {.min = 0});
  f("hue", jitter.hue, "In training, turn the hue by up to this share of the colour circle.", {.min = 0, .max = 0.5});
}

}  // namespace trainctl
