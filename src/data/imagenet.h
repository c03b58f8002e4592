#pragma once

#include "data/image_set.h"

namespace trainctl {

struct ImageNet final : StandardSet {
  static constexpr std::string_view key = "imagenet";
  static constexpr std::string_view summary =
      "ImageNet, or any images under train/CLASS and val/CLASS. Training crops and mirrors them at random.";

  std::int64_t resize_size = -1;
  std::int64_t crop_size = 224;
  bool skip_bad = false;
  bool use_ffcv = false;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

 private:
  DataInfo published_info() const override { return {.input_shape = {3, crop_size, crop_size}, .num_classes = 1000}; }
  std::int64_t published_size(bool train) const override { return train ? 1'281'167 : 50'000; }
  DatasetPtr open_files(const Opening& opening) const override;
};

}  // namespace trainctl
