#include "io/images/bounding_box.h"

#include <algorithm>
#include <cmath>

namespace trainctl {

float intersection_over_union(const BoundingBox& a, const BoundingBox& b) {
  const BoundingBox common{std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                           std::min(a.bottom, b.bottom)};
  const float intersection = common.area();
  return intersection > 0 ? intersection / (a.area() + b.area() - intersection) : 0;
}

std::vector<Detection> suppress_overlaps(std::vector<Detection> candidates, float iou_threshold, std::size_t most) {
  std::erase_if(candidates, [](const Detection& candidate) { return std::isnan(candidate.score); });
  std::ranges::stable_sort(candidates, std::ranges::greater{}, &Detection::score);
  std::vector<Detection> kept;
  for (const Detection& candidate : candidates) {
    if (kept.size() == most) break;
    const auto suppresses = [&](const Detection& better) {
      return better.label == candidate.label && intersection_over_union(better.box, candidate.box) > iou_threshold;
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace trainctl
