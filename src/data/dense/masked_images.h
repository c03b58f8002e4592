#pragma once

#include <functional>

#include "core/dataset.h"
#include "data/dense/image_view.h"
#include "data/dense/mask_layout.h"
#include "data/dense/mask_values.h"

namespace trainctl {

class ImageFiles;

/// How a data set augments an image and its mask.
struct MaskAugmentation {
  /// From the image's classes.
  std::function<ImageView(const Tensor& classes, const DataInfo& info, RandomKey key)> draw_view;
  std::function<ColourJitter(RandomKey key)> draw_jitter;
};

/// An image with its classes, which are int16 of [height, width].
struct MaskedImage {
  /// Throws an Error that names `mask_place`.
  MaskedImage(Image decoded, std::string_view mask, const std::string& mask_place, const MaskValues& values);
  MaskedImage(Image decoded, const StoredMask& mask, const std::string& mask_place, const MaskValues& values);

  /// Makes it the batch's sample `position`. With `key` it is augmented.
  void write(Batch& batch, std::int64_t position, const DataInfo& info, const MaskAugmentation& augmentation,
             std::optional<RandomKey> key) const;

  Image image;
  Tensor classes;
};

/// Uninitialised inputs and masks for so many samples.
Batch empty_masked_batch(const DataInfo& info, std::int64_t count);

struct MaskedFiles {
  std::vector<MaskPair> pairs;
  std::shared_ptr<const ImageFiles> images;
  TargetInfo target;
  MaskAugmentation augmentation;
  /// One for each pair, or none if the masks have not been read.
  std::vector<std::uint64_t> mask_hashes;
  std::vector<bool> is_blank;
  std::vector<std::int64_t> rarest_classes;
  /// Whether masks are scored at the sample's size, and not at their own.
  bool scores_resized = false;
};

/// Each is read when a batch needs it.
std::shared_ptr<const Dataset> masked_images(MaskedFiles files);

}  // namespace trainctl
