#pragma once

#include <span>

#include "core/batch.h"
#include "core/detector_layout.h"
#include "io/images/bounding_box.h"

namespace trainctl {

/// The boxes that a detector's rows start from.
class PriorBoxes {
 public:
  PriorBoxes(DetectorLayout layout, std::int64_t height, std::int64_t width);

  const DetectorLayout& layout() const { return layout_; }
  std::span<const BoundingBox> boxes() const { return boxes_; }

  /// Left, top, right and bottom, from rows of [..., priors, 4 + scores].
  Tensor decode(const Tensor& rows) const;
  /// The offsets that `decode` turns into this box.
  std::array<float, 4> encode(const BoundingBox& box, std::size_t prior) const;

  /// What one sample's rows show within this part of the sample, after non-maximum suppression and best first.
  std::vector<Detection> detect(const Tensor& rows, std::int64_t height, std::int64_t width, double threshold) const;

 private:
  DetectorLayout layout_;
  std::vector<BoundingBox> boxes_;
  Tensor centres_and_sides_;
};

/// One sample's, without the rows that pad them.
std::span<const BoxRow> true_boxes(const Batch& batch, std::int64_t sample);

inline BoundingBox corners_of(const BoxRow& row) { return {row.left, row.top, row.right, row.bottom}; }

inline bool holds_centre_of(const BoundingBox& box, const BoundingBox& other) {
  const float x = (other.left + other.right) / 2;
  const float y = (other.top + other.bottom) / 2;
  return x > box.left && x < box.right && y > box.top && y < box.bottom;
}

}  // namespace trainctl
