#pragma once

#include "data/annotations/box_annotations.h"
#include "data/dense/dense_data.h"

namespace trainctl {

struct BoxFolder final : DenseData {
  static constexpr std::string_view key = "box_folder";
  static constexpr std::string_view summary =
      "Your own images with boxes in COCO's JSON, Pascal VOC's XML or YOLO's text files, for detection.";

  std::optional<std::filesystem::path> annotations;
  std::optional<BoxFormat> format;
  std::vector<std::string> class_names;
  std::optional<Unlabelled> unlabelled;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::optional<TargetKind> own_targets() const override { return TargetKind::boxes; }
  DatasetPtr open(const Opening& opening) const override;

  BoxSource source(const Opening& opening) const;
};

/// For predicting the images that a file of annotations or a list names. What bears only on training is not refused.
BoxSource box_source_at(const std::filesystem::path& path);

}  // namespace trainctl
