#pragma once

#include "data/dense/mask_layout.h"
#include "data/dense/mask_values.h"

namespace trainctl {

/// What one mask's file holds.
struct MaskSummary {
  StoredMask distinct;               ///< Its `values` has each value once.
  std::vector<std::int64_t> pixels;  ///< Of each of those.
  std::vector<bool> has_area;        ///< Whether each fills 3 by 3 pixels somewhere.
  std::uint64_t hash = 0;
  int image_orientation = 1;
};

/// Reads every mask, and sets the pairs' orientations. Throws if one cannot be decoded, or has another size than its
/// image.
std::vector<MaskSummary> survey_masks(std::vector<MaskPair>& pairs);

/// Throws an Error that names `place`.
StoredMask read_mask(std::string_view bytes, const std::string& place);

}  // namespace trainctl
