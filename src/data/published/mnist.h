#pragma once

#include "data/published/image_set.h"

namespace trainctl {

/// Grey images and labels in four IDX files.
struct IdxImageSet : ImageSet {
 protected:
  struct Source {
    std::string_view folder;
    std::string_view home;
    /// Accepted checksums of the training images and labels, then of the test images and labels.
    std::array<std::vector<std::string_view>, 4> md5s;
    std::vector<std::string> class_names;
  };

  virtual Source source() const = 0;

 private:
  DataInfo published_info() const final;
  std::int64_t published_size(bool train) const final { return train ? 60'000 : 10'000; }
  DatasetPtr read(const std::filesystem::path& folder, bool train) const final;
  std::filesystem::path locate(const std::filesystem::path& folder, std::size_t file) const;
};

struct Mnist final : IdxImageSet {
  static constexpr std::string_view key = "mnist";
  static constexpr std::string_view summary =
      "MNIST's handwritten digits, or any grey images in IDX files of the same names.";

 private:
  Source source() const override;
};

struct FashionMnist final : IdxImageSet {
  static constexpr std::string_view key = "fashion_mnist";
  static constexpr std::string_view summary = "Zalando's 70,000 images of clothing, 28 by 28 pixels, in 10 classes.";

 private:
  Source source() const override;
};

}  // namespace trainctl
