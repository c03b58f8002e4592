#pragma once

#include "data/annotations/label_orientation.h"
#include "data/dense/mask_layout.h"
#include "data/dense/mask_values.h"

namespace trainctl {

/// What one image's mask holds.
struct MaskSummary {
  StoredMask distinct;               ///< Its `values` has each value once.
  std::vector<std::int64_t> pixels;  ///< Of each of those.
  std::vector<bool> has_area;        ///< Whether each fills 3 by 3 pixels somewhere.
  std::uint64_t hash = 0;
};

struct MaskSurvey {
  std::vector<MaskPair> pairs;     ///< With their orientations.
  std::vector<MaskSummary> masks;  ///< One for each pair.
};

/// Reads every mask. Throws if one cannot be decoded, or has another size than its image.
MaskSurvey survey_masks(std::vector<MaskPair> pairs, std::optional<DrawnOn> drawn_on);

/// Upright, and joined with the further masks: each pixel has the highest of their values.
StoredMask read_mask(const MaskPair& pair);
/// Throws an Error that names `place`.
StoredMask read_mask(std::string_view bytes, const std::string& place);

}  // namespace trainctl
