#pragma once

#include "core/dataset.h"
#include "data/image/image_transform.h"

namespace trainctl {

/// Images on disk. Each is read when a batch needs it.
class ImageFiles final : public Dataset {
 public:
  struct Sample {
    std::string file;
    std::int64_t label = 0;
  };

  ImageFiles(DataInfo info, std::vector<Sample> samples, const ImageAugmentation& augmentation = {})
      : info_(std::move(info)), samples_(std::move(samples)), augmentation_(augmentation) {}

  /// From now on a sample's label is its row in `table`, which gives its targets.
  void take_targets_from(std::shared_ptr<const Dataset> table);
  /// Tries every file, and leaves out and counts those that cannot be decoded.
  void skip_bad_files();

  /// Takes the depth of most of the files.
  void fit_bit_depth();
  /// Measures `mean` and `stddev` on the files, if those fill only a small part of 16 bits. Returns whether it has.
  bool fit_statistics();

  std::int64_t size() const override { return std::ssize(samples_); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override;
  std::int64_t label(std::int64_t index) const override;
  std::int64_t label_in(std::size_t part, std::int64_t index) const override;
  std::string origin(std::int64_t index) const override;
  const Sample& sample(std::int64_t index) const { return samples_.at(static_cast<std::size_t>(index)); }
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override;
  std::shared_ptr<const Dataset> fitted_on(std::span<const std::int64_t> indices) const override;

 private:
  /// A few of the first `count` files, or of those at `indices`, spread evenly.
  std::vector<std::string> some_files(std::int64_t count, std::span<const std::int64_t> indices = {}) const;
  std::vector<std::int64_t> rows_of(std::span<const std::int64_t> indices) const;
  /// A group for each image. Empty unless they are named as copies.
  std::vector<std::uint64_t> sources_of_copies() const;
  std::string class_name(std::int64_t index) const;
  Batch gather_view(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const;
  void take_identity_from_table(DataIdentity& identity) const;

  DataInfo info_;
  std::shared_ptr<const Dataset> table_;
  std::vector<Sample> samples_;
  ImageAugmentation augmentation_;
  std::optional<DataInfo> unmeasured_;  ///< What `info_` was before its statistics were measured.
};

}  // namespace trainctl
