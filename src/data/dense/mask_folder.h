#pragma once

#include "data/dense/dense_data.h"
#include "data/dense/mask_classes.h"

namespace trainctl {

struct MaskFolder final : DenseData {
  static constexpr std::string_view key = "mask_folder";
  static constexpr std::string_view summary = "Your own images, each with a mask of the same name, for segmentation.";

  std::optional<std::filesystem::path> masks;
  std::string mask_suffix;
  MaskKeys meaning;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::optional<TargetKind> own_targets() const override { return TargetKind::masks; }
  DatasetPtr open(const Opening& opening) const override;

  /// The two steps of `open`. A draft chooses keys between them.
  MaskSurvey survey(const Opening& opening) const;
  DatasetPtr open_surveyed(const MaskSurvey& surveyed, const Opening& opening) const;
};

}  // namespace trainctl
