#pragma once

#include "data/image/image_folder.h"
#include "data/published/image_set.h"

namespace trainctl {

inline constexpr ImageAugmentation imagenet_augmentation{.random_crop = 0.08, .flip = true};

struct ImageNetSizes {
  std::int64_t resize_size = -1;
  std::int64_t crop_size = 224;

  void describe(Fields& f);
  void resolve(Checker& check) const;
  /// A folder of images that are prepared as ImageNet's.
  ImageFolder folder() const;
};

struct ImageNet final : StandardSet {
  static constexpr std::string_view key = "imagenet";
  static constexpr std::string_view summary =
      "ImageNet, or any images under train/CLASS and val/CLASS. Training crops and mirrors them at random.";

  ImageNetSizes sizes;
  bool skip_bad = false;
  bool use_ffcv = false;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

 private:
  DataInfo published_info() const override {
    return {.input_shape = {3, sizes.crop_size, sizes.crop_size}, .target = {.num_classes = 1000}};
  }
  std::int64_t published_size(bool train) const override { return train ? 1'281'167 : 50'000; }
  DatasetPtr open_files(const Opening& opening) const override;
};

}  // namespace trainctl
