#pragma once

#include <array>
#include <span>

#include "io/images/bounding_box.h"

// COCO's average precision of boxes, as pycocotools computes it for all areas and 100 detections. Each image is matched
// by itself, so the matches of several ranks can be joined before the precisions are taken.

namespace trainctl {

/// IoU 0.50, 0.55, ... 0.95.
inline constexpr std::size_t iou_threshold_count = 10;

struct TrueBox {
  BoundingBox box;
  std::int64_t label = 0;
  bool is_crowd = false;    ///< Any number of detections may lie in it, and they count neither way.
  bool is_ignored = false;  ///< One detection may match it, and counts neither way.
};

/// `matched` and `ignored` have a bit for each threshold, from the lowest.
struct MatchedDetection {
  std::int64_t label = 0;
  float score = 0;
  std::uint16_t matched = 0;
  std::uint16_t ignored = 0;
};

/// The best 100 detections of each class in one image, by class and then best first.
std::vector<MatchedDetection> match_detections(std::span<const Detection> found, std::span<const TrueBox> truth);

/// For each class, the AP at each threshold; NaN for a class without true boxes. `true_counts` leaves out crowds and
/// ignored boxes. Equal scores keep the given order.
std::vector<std::array<double, iou_threshold_count>> average_precisions(std::vector<MatchedDetection> all,
                                                                        std::span<const double> true_counts);

}  // namespace trainctl
