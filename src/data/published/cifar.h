#pragma once

#include "data/published/image_set.h"

namespace trainctl {

/// Colour images of 32 by 32 pixels, as Python pickles or binary records, unpacked or still in their archive.
struct CifarImageSet : ImageSet {
  bool use_ffcv = false;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  struct Source {
    std::string name;
    std::vector<std::string> folders;
    std::vector<std::string> train_files;
    std::string test_file;
    std::string_view labels_key;
    std::size_t label_bytes;  ///< In a binary record. The last of them is the label.
    std::string_view md5;
  };

 protected:
  virtual Source source() const = 0;

 private:
  std::int64_t published_size(bool train) const final { return train ? 50'000 : 10'000; }
  DatasetPtr read(const std::filesystem::path& folder, bool train) const final;
};

struct Cifar10 final : CifarImageSet {
  static constexpr std::string_view key = "cifar10";
  static constexpr std::string_view summary =
      "CIFAR-10: 60,000 colour images in 10 classes. Training crops and mirrors them.";

 private:
  Source source() const override;
  DataInfo published_info() const override;
};

struct Cifar100 final : CifarImageSet {
  static constexpr std::string_view key = "cifar100";
  static constexpr std::string_view summary =
      "CIFAR-100: 60,000 colour images in 100 classes. Training crops and mirrors them.";

 private:
  Source source() const override;
  DataInfo published_info() const override;
};

}  // namespace trainctl
