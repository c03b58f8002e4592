#include "algorithms/batch_support.h"
#include "algorithms/image_operations.h"
#include "algorithms/kinds.h"

namespace trainctl {

enum class AugmentationSet : std::uint8_t { safe, all, original };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<AugmentationSet> = {"safe", "all", "original"};

namespace {

/// What randaugment and augmix share: operations on the bytes of an image.
struct ImageAugmentation : AlgorithmHparams {
  ImageAugmentation(std::int64_t usual_severity, std::int64_t usual_depth)
      : severity(usual_severity), depth(usual_depth) {}

  std::int64_t severity;
  std::int64_t depth;
  AugmentationSet augmentation_set = AugmentationSet::all;

  void describe(Fields& f) override {
    f("severity", severity, "The most strength of an operation, from 0 to 10.", {.min = 0, .max = 10});
    f("augmentation_set", augmentation_set,
      "safe leaves colour, contrast, brightness and sharpness alone. original mostly weakens them.");
  }

  virtual void augment(RgbImage& image, Draws& draws) const = 0;

  SampleTransform sample_transform(const DataInfo& data) const final {
    if (data.target.is_dense()) {
      throw BadKey(
          "", "turns and shifts images without their masks or boxes; remove it, and use the data's own augmentation");
    }
    if (!data.takes_images() || data.divisor == 1) {
      throw BadKey("", "is for real images, from image_folder or a published set; remove it");
    }
    if (data.bit_depth == 16) {
      throw BadKey("",
                   "works on 8 bits, and the images have 16; remove it, or round them with the data's bit_depth: 8");
    }
    return [this, data](Batch& batch, std::span<const std::int64_t> indices, RandomKey random) {
      const Tensor images = batch.inputs[0] = batch.inputs[0].contiguous();
      auto* sample = images.data_ptr<float>();
      for (const std::int64_t index : indices) {
        Draws draws(random.with(index));
        augment_sample({sample, static_cast<std::size_t>(images.stride(0))}, images.sizes().slice(2), data, draws);
        sample += images.stride(0);
      }
    };
  }

  /// A sample is standardised already, so that is undone and done again.
  void augment_sample(std::span<float> sample, at::IntArrayRef sides, const DataInfo& data, Draws& draws) const {
    RgbImage image{sides[0], sides[1], std::vector<std::uint8_t>(sample.size())};
    const auto plane = static_cast<std::size_t>(image.plane());
    const auto mean = [&](std::size_t i) { return data.mean.empty() ? 0 : data.mean[i / plane]; };
    const auto stddev = [&](std::size_t i) { return data.stddev.empty() ? 1 : data.stddev[i / plane]; };
    for (std::size_t i = 0; i < sample.size(); ++i) {
      image.values[i] =
          static_cast<std::uint8_t>(std::clamp(std::lrint(255 * ((sample[i] * stddev(i)) + mean(i))), 0L, 255L));
    }
    augment(image, draws);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      sample[i] = static_cast<float>(((image.values[i] / 255.0) - mean(i)) / stddev(i));
    }
  }

  void apply_random_operation(RgbImage& image, Draws& draws) const {
    constexpr std::int64_t safe_operations = 9;
    const std::int64_t operation = draws.below(safe_operations + (augmentation_set == AugmentationSet::safe ? 0 : 4));
    const auto strength = static_cast<double>(severity);
    const double level = draws.uniform(0.1, strength);
    const double sign = draws.coin() ? 1 : -1;
    const auto shift = [&](std::int64_t side) { return sign * std::trunc(level * static_cast<double>(side) / 30); };
    const double factor = augmentation_set == AugmentationSet::original
                              ? (0.18 * level) + 0.1
                              : 1 + (sign * draws.uniform(0, 0.09 * strength));
    switch (operation) {
      case 0: return image.autocontrast();
      case 1: return image.equalize();
      case 2: return image.posterize(4 - static_cast<int>(0.4 * level));
      case 3: return image.solarize(256 - static_cast<int>(25.6 * level));
      case 4: return image.rotate(sign * std::trunc(3 * level));
      case 5: return image.warp({1, sign * 0.03 * level, 0, 0, 1, 0});
      case 6: return image.warp({1, 0, 0, sign * 0.03 * level, 1, 0});
      case 7: return image.warp({1, 0, shift(image.width), 0, 1, 0});
      case 8: return image.warp({1, 0, 0, 0, 1, shift(image.height)});
      case 9: return image.enhance_colour(factor);
      case 10: return image.enhance_contrast(factor);
      case 11: return image.enhance_brightness(factor);
      default: return image.enhance_sharpness(factor);
    }
  }
};

struct RandAugment final : ImageAugmentation {
  static constexpr std::string_view key = "randaugment";
  static constexpr std::string_view summary = "Applies a few random operations to each training image.";

  RandAugment() : ImageAugmentation(9, 2) {}

  void describe(Fields& f) override {
    f("depth", depth, "How many operations.", {.min = 0, .max = 100});
    ImageAugmentation::describe(f);
  }

  void augment(RgbImage& image, Draws& draws) const override {
    for (std::int64_t step = 0; step < depth; ++step) apply_random_operation(image, draws);
  }
};

struct AugMix final : ImageAugmentation {
  static constexpr std::string_view key = "augmix";
  static constexpr std::string_view summary =
      "Blends each training image with several randomly changed versions of it.";

  AugMix() : ImageAugmentation(3, -1) {}

  std::int64_t width = 3;
  double alpha = 1;

  void describe(Fields& f) override {
    f("depth", depth, "Operations for each version. 0 or less is 1, 2 or 3 at random.", {.max = 100});
    f("width", width, "How many versions.", {.min = 1, .max = 100});
    f("alpha", alpha, "Their shares, and the original's, are drawn from Dirichlet and Beta distributions of this.",
      {.above = 0});
    ImageAugmentation::describe(f);
  }

  void augment(RgbImage& image, Draws& draws) const override {
    const double changed = draws.beta(alpha);
    std::vector<double> change(image.values.size());
    for (const double share : draws.dirichlet(alpha, width)) {
      RgbImage version = image;
      for (std::int64_t left = depth > 0 ? depth : 1 + draws.below(3); left > 0; --left) {
        apply_random_operation(version, draws);
      }
      for (std::size_t i = 0; i < change.size(); ++i) {
        change[i] += changed * share * (version.values[i] - image.values[i]);
      }
    }
    for (std::size_t i = 0; i < change.size(); ++i) {
      image.values[i] = static_cast<std::uint8_t>(std::clamp(image.values[i] + change[i], 0.0, 255.0));
    }
  }
};

}  // namespace

Kind algorithms::randaugment() { return kind<RandAugment>(); }
Kind algorithms::augmix() { return kind<AugMix>(); }

}  // namespace trainctl
