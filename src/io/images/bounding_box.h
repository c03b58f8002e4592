#pragma once

#include <cstdint>
#include <vector>

namespace trainctl {

/// In pixel edges, as COCO's are: the box of a whole image goes from 0 to its width and height.
struct BoundingBox {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;

  float width() const { return right - left; }
  float height() const { return bottom - top; }
  /// 0 for a box that is inside out.
  float area() const { return right > left && bottom > top ? width() * height() : 0; }

  bool operator==(const BoundingBox&) const = default;
};

struct Detection {
  BoundingBox box;
  std::int64_t label = 0;
  float score = 0;
};

/// 0 if they do not overlap.
float intersection_over_union(const BoundingBox& a, const BoundingBox& b);

/// Greedy non-maximum suppression within each class, as torchvision's `batched_nms`. It keeps up to `most`, best first,
/// and equal scores in the given order. Candidates whose score is NaN are dropped.
std::vector<Detection> suppress_overlaps(std::vector<Detection> candidates, float iou_threshold, std::size_t most);

}  // namespace trainctl
