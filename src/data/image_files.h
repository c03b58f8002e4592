#pragma once

#include "core/dataset.h"
#include "data/image_transform.h"

namespace trainctl {

/// Pictures on disk. Each is read when a batch needs it.
class ImageFiles final : public Dataset {
 public:
  struct Sample {
    std::string file;
    std::int64_t label = 0;
  };

  ImageFiles(DataInfo info, std::vector<Sample> samples, const ImageAugmentation& augmentation = {})
      : info_(std::move(info)), samples_(std::move(samples)), augmentation_(augmentation) {}

  /// Tries every file, and leaves out and counts those that cannot be decoded.
  void skip_bad_files();

  std::int64_t size() const override { return std::ssize(samples_); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override;
  std::int64_t label(std::int64_t index) const override { return sample(index).label; }
  const Sample& sample(std::int64_t index) const { return samples_.at(static_cast<std::size_t>(index)); }
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override;

 private:
  DataInfo info_;
  std::vector<Sample> samples_;
  ImageAugmentation augmentation_;
};

/// All of a picture's file. Throws BadImage.
std::string read_image_file(const std::string& file);

}  // namespace trainctl
