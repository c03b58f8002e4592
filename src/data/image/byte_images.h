#pragma once

#include <string>
#include <vector>

#include "core/dataset.h"

namespace trainctl {

/// Images held in memory as bytes, channel by channel. They become floats only as a batch is gathered.
class ByteImages final : public Dataset {
 public:
  /// With `crop_padding` above 0, augmentation is a random crop of the zero-padded image, then a random mirror.
  ByteImages(DataInfo info, std::string pixels, std::vector<std::int64_t> labels, std::int64_t crop_padding = 0);

  std::int64_t size() const override { return std::ssize(labels_); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override;
  std::int64_t label(std::int64_t index) const override { return labels_.at(static_cast<std::size_t>(index)); }
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override;

 private:
  DataInfo info_;
  std::string pixels_;
  std::vector<std::int64_t> labels_;
  std::int64_t crop_padding_;
};

/// One such image as a sample. With `key` it is augmented.
void write_byte_image(const char* image, const DataInfo& info, std::int64_t crop_padding, std::optional<RandomKey> key,
                      float* out);

/// The key of a sample of these bytes, whose parts are its halves.
SampleKey key_of_bytes(std::string_view bytes);

/// An uninitialised batch of floats and class labels for `indices`, with the labels filled in.
Batch labelled_batch(const Dataset& dataset, std::span<const std::int64_t> indices);

}  // namespace trainctl
