#pragma once

#include <filesystem>

#include "config/checker.h"
#include "config/fields.h"
#include "data/image/image_transform.h"

namespace trainctl {

class ImageFiles;

/// The keys that say how pixels become numbers.
struct ImageLevels {
  std::optional<std::int64_t> channels;
  std::optional<std::int64_t> bit_depth;
  std::optional<std::vector<double>> mean;
  std::optional<std::vector<double>> stddev;

  void describe(Fields& f);
  void resolve(Checker& check) const;
  /// Lays them over the model's. `is_unscaled` is for a model that was trained without `mean` and `std`.
  void apply(DataInfo& info, bool is_unscaled) const;
  /// For a new model: takes what the keys leave open from the files.
  void fit(ImageFiles& images, const std::filesystem::path& root) const;
};

/// The keys for mirroring and for colours.
void describe_augmentation(Fields& f, bool& flip, ColourJitter& jitter);

}  // namespace trainctl
