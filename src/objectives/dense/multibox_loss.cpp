#include <ATen/ops/smooth_l1_loss.h>
#include <ATen/ops/zeros.h>

#include "core/device.h"
#include "objectives/dense/box_losses.h"

namespace trainctl {

// An anchor learns the box that it overlaps most, if their IoU is above a half, and every box gets its best anchor. Of
// the other anchors, the three hardest for each of those learn the background (Liu and others, 2016).

namespace {

constexpr std::int64_t background_class = 0;
constexpr std::int64_t in_crowd = -1;

/// Writes each anchor's class, which is its box's plus 1, and its offsets.
void match_anchors(const PriorBoxes& priors, std::span<const BoxRow> truth, std::int64_t* classes,
                   std::array<float, 4>* offsets) {
  const std::span<const BoundingBox> anchors = priors.boxes();
  std::vector<float> overlaps(anchors.size(), 0.5F);
  std::vector<const BoxRow*> matches(anchors.size());
  for (const BoxRow& row : truth) {
    std::pair<float, std::size_t> best = {-1, 0};
    for (std::size_t anchor = 0; anchor < anchors.size(); ++anchor) {
      if (row.is_crowd != 0) {
        if (holds_centre_of(corners_of(row), anchors[anchor])) classes[anchor] = in_crowd;
        continue;
      }
      const float overlap = intersection_over_union(corners_of(row), anchors[anchor]);
      if (overlap > best.first) best = {overlap, anchor};
      if (overlap <= overlaps[anchor]) continue;
      overlaps[anchor] = overlap;
      matches[anchor] = &row;
    }
    if (row.is_crowd != 0) continue;
    overlaps[best.second] = 2;  // No other box's IoU takes it away.
    matches[best.second] = &row;
  }
  for (std::size_t anchor = 0; anchor < anchors.size(); ++anchor) {
    if (matches[anchor] == nullptr) continue;
    classes[anchor] = static_cast<std::int64_t>(matches[anchor]->label) + 1;
    offsets[anchor] = priors.encode(corners_of(*matches[anchor]), anchor);
  }
}

}  // namespace

Tensor multibox_loss(const PriorBoxes& priors, const Tensor& rows, const Batch& batch) {
  const Tensor matched_classes = at::zeros({rows.size(0), rows.size(1)}, at::kLong);
  const Tensor offsets = at::zeros({rows.size(0), rows.size(1), 4});
  for (std::int64_t sample = 0; sample < rows.size(0); ++sample) {
    match_anchors(priors, true_boxes(batch, sample), matched_classes[sample].data_ptr<std::int64_t>(),
                  static_cast<std::array<float, 4>*>(offsets[sample].data_ptr()));
  }
  const Tensor classes = to_device_of(matched_classes, rows);
  const Tensor is_positive = classes.gt(background_class);
  const Tensor is_negative = classes.eq(background_class);
  // An image without boxes learns the background as one with a single anchor does.
  const Tensor positives = is_positive.sum(1, true).clamp_min(1);

  const Tensor class_losses =
      rows.slice(2, 4).log_softmax(2).gather(2, classes.clamp_min(0).unsqueeze(2)).squeeze(2).neg();
  const Tensor ranks = class_losses.detach().mul(is_negative).argsort(true, 1, true).argsort(true, 1, false);
  const Tensor is_hard = ranks.lt(positives.mul(3)).logical_and(is_negative);
  const Tensor box_losses =
      at::smooth_l1_loss(rows.slice(2, 0, 4), to_device_of(offsets, rows), at::Reduction::None).sum(2);
  return class_losses.mul(is_positive.logical_or(is_hard)).add(box_losses.mul(is_positive)).div(positives).sum();
}

}  // namespace trainctl
