#pragma once

#include "data/annotations/label_orientation.h"
#include "data/dataset_hparams.h"
#include "data/dense/dense_augmentation.h"
#include "data/image/image_keys.h"

namespace trainctl {

/// What `mask_folder` and `box_folder` share: how their images become samples.
struct DenseData : OwnData {
  std::optional<std::filesystem::path> images;
  std::optional<std::filesystem::path> list;
  std::optional<DrawnOn> drawn_on;
  std::optional<std::vector<std::int64_t>> image_size;
  std::optional<ImageResize> resize;
  ImageLevels levels;
  DenseAugmentation augmentation;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

 protected:
  /// The trained model's, under the keys. A new model's has no targets yet.
  DataInfo preprocessing(const Opening& opening) const;
  /// For a new model, what the keys leave open of `levels` is measured on them.
  std::shared_ptr<const ImageFiles> open_image_files(const std::vector<std::string>& files, const DataInfo& info,
                                                     const Opening& opening) const;
};

inline constexpr std::string_view new_head_advice = R"(. To train on other classes, add 'load_ignore_keys=["head*"]')";

/// The preprocessing of a model that has been trained on targets of this kind, and keeps its head. Otherwise null.
const DataInfo* fitted_for_targets(const Opening& opening, TargetKind kind);

/// For a stratified split: of each sample's classes, the one that the fewest samples have. 0 if it has none.
std::vector<std::int64_t> rarest_classes(const std::vector<std::vector<std::int64_t>>& classes_of_samples);

/// For SampleKey's coarse part. An image's name together with its mask or its boxes outlasts saving it in another
/// format.
std::uint32_t key_of_name_and_target(const std::filesystem::path& file, std::uint64_t target);

/// They tell images apart, and measure their depth and statistics.
std::shared_ptr<ImageFiles> dense_image_files(const std::vector<std::string>& files, DataInfo info);

}  // namespace trainctl
