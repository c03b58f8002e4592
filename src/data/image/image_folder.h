#pragma once

#include "data/dataset_hparams.h"
#include "data/image/image_keys.h"
#include "data/image/image_transform.h"
#include "data/table/table.h"

namespace trainctl {

/// What is left out of the keys about sizes and colours comes from the trained model, or else has its default.
struct ImageFolder final : OwnData {
  static constexpr std::string_view key = "image_folder";
  static constexpr std::string_view summary =
      "Your own JPEG, PNG, WebP, TIFF and BMP images, in a subfolder for each class or with a table of labels.";

  std::optional<std::filesystem::path> labels;
  std::optional<std::string> file_column;
  std::optional<ColumnNames> target;
  std::optional<std::vector<std::int64_t>> crop_size;
  std::optional<std::int64_t> resize_size;
  std::optional<Interpolation> interpolation;
  std::optional<CropMode> crop_mode;
  ImageLevels levels;
  std::optional<std::int64_t> background;
  ImageAugmentation augmentation;
  std::optional<std::int64_t> views;
  bool skip_bad = false;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  bool names_several_targets() const override { return target && target->names.size() > 1; }
  DatasetPtr open(const Opening& opening) const override;

  /// How an image becomes a sample.
  DataInfo preprocessing(const Opening& opening) const;
};

inline constexpr std::string_view skip_bad_help =
    "Try every image at the start, and leave out those that cannot be decoded.";

}  // namespace trainctl
