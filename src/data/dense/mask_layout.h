#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

struct MaskPair {
  std::string image;
  std::string mask;
  int orientation = 1;                     ///< The image's in EXIF, if the mask was drawn on it as it is stored.
  std::vector<std::string> further_masks;  ///< Such as `7_mask_1.png` beside `7_mask.png`.
};

/// Where images and their masks lie. Relative paths start at `path`, and what is left out is found by its name.
struct MaskSource {
  fs::path path;
  std::optional<fs::path> images;
  std::optional<fs::path> masks;
  std::optional<fs::path> list;
  std::string suffix;  ///< That the masks' names end in, if it is given.
};

/// Matches each mask with its image, in the order of the images' paths. Throws an Error, or BadKey with the name of a
/// member of MaskSource.
std::vector<MaskPair> pair_masks(const MaskSource& source);

struct MaskLayout {
  MaskSource training;
  std::optional<MaskSource> evaluation;  ///< For validation, or else for testing.
};

/// The splits of the images and masks in a folder, by their names. Nothing for data of another kind.
std::optional<MaskLayout> find_mask_layout(const fs::path& path);

}  // namespace trainctl
