#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace trainctl {

/// How to read a detector's output. Each row belongs to a prior box, and has four offsets and then the class scores.
/// The rows go level by level, then by row and column of the level's grid, and then by shape.
struct DetectorLayout {
  struct Level {
    std::int64_t height = 0;
    std::int64_t width = 0;
    double step = 0;                            ///< Pixels between the priors' centres.
    std::vector<std::array<double, 2>> shapes;  ///< Width and height of each prior in a cell.
  };

  std::vector<Level> levels;
  /// With anchors, a softmax over the scores has the background first. Without, each score has its own sigmoid.
  bool has_anchors = false;
  double centre_scale = 1;  ///< A centre moves by this times its offset, in lengths of the prior.
  double size_scale = 1;    ///< A side grows by the exponential of this times its offset.

  double least_score = 0;  ///< Of the boxes that are scored.
  double overlap_threshold = 0.5;
  std::int64_t most_detections = 0;

  static constexpr double largest_exponent = 6;
  /// So many of the best boxes go into non-maximum suppression.
  std::int64_t most_candidates() const { return 20 * most_detections; }
};

}  // namespace trainctl
