#include "objectives/dense/prior_boxes.h"

#include <ATen/ops/cat.h>

#include "core/device.h"
#include "kernels/cpu/memory.h"

namespace trainctl {

PriorBoxes::PriorBoxes(DetectorLayout layout, std::int64_t height, std::int64_t width) : layout_(std::move(layout)) {
  std::vector<float> values;
  for (const DetectorLayout::Level& level : layout_.levels) {
    const auto centre = [&](std::int64_t cell, std::int64_t side) {
      return static_cast<float>(std::min((static_cast<double>(cell) + 0.5) * level.step, static_cast<double>(side)));
    };
    for (std::int64_t cell = 0; cell < level.height * level.width; ++cell) {
      const float x = centre(cell % level.width, width);
      const float y = centre(cell / level.width, height);
      for (const std::array<double, 2>& shape : level.shapes) {
        const auto wide = static_cast<float>(shape[0]);
        const auto high = static_cast<float>(shape[1]);
        values.insert(values.end(), {x, y, wide, high});
        boxes_.push_back({x - (wide / 2), y - (high / 2), x + (wide / 2), y + (high / 2)});
      }
    }
  }
  centres_and_sides_ = kernels::copy_of(values.data(), {std::ssize(boxes_), 4});
}

Tensor PriorBoxes::decode(const Tensor& rows) const {
  const Tensor priors = to_device_of(centres_and_sides_, rows);
  const Tensor sides = priors.narrow(1, 2, 2);
  const Tensor centres = rows.narrow(-1, 0, 2).mul(layout_.centre_scale).mul(sides).add(priors.narrow(1, 0, 2));
  const Tensor halves =
      rows.narrow(-1, 2, 2).mul(layout_.size_scale).clamp_max(DetectorLayout::largest_exponent).exp().mul(sides).div(2);
  return at::cat({centres.sub(halves), centres.add(halves)}, -1);
}

std::array<float, 4> PriorBoxes::encode(const BoundingBox& box, std::size_t prior) const {
  const BoundingBox& from = boxes_[prior];
  const auto moved = [&](float edges, float prior_edges, float side) {
    return static_cast<float>((edges - prior_edges) / (2 * side * layout_.centre_scale));
  };
  const auto grown = [&](float side, float prior_side) {
    return static_cast<float>(std::log(side / prior_side) / layout_.size_scale);
  };
  return {moved(box.left + box.right, from.left + from.right, from.width()),
          moved(box.top + box.bottom, from.top + from.bottom, from.height()), grown(box.width(), from.width()),
          grown(box.height(), from.height())};
}

std::vector<Detection> PriorBoxes::detect(const Tensor& rows, std::int64_t height, std::int64_t width,
                                          double threshold) const {
  const Tensor logits = rows.slice(1, 4);
  const Tensor scores = (layout_.has_anchors ? logits.softmax(1).slice(1, 1) : logits.sigmoid()).cpu().contiguous();
  const Tensor corners = decode(rows).cpu().contiguous();
  const auto least = static_cast<float>(std::max(threshold, layout_.least_score));
  const std::int64_t classes = scores.size(1);
  const auto* score = scores.const_data_ptr<float>();
  std::vector<Detection> candidates;
  for (BoundingBox box : std::span(static_cast<const BoundingBox*>(corners.const_data_ptr()), boxes_.size())) {
    for (float* x : {&box.left, &box.right}) *x = std::clamp(*x, 0.0F, static_cast<float>(width));
    for (float* y : {&box.top, &box.bottom}) *y = std::clamp(*y, 0.0F, static_cast<float>(height));
    for (std::int64_t label = 0; label < classes; ++label, ++score) {
      if (*score >= least && box.area() > 0) candidates.push_back({box, label, *score});
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Detection::score);
  candidates.resize(std::min(candidates.size(), static_cast<std::size_t>(layout_.most_candidates())));
  return suppress_overlaps(std::move(candidates), static_cast<float>(layout_.overlap_threshold),
                           static_cast<std::size_t>(layout_.most_detections));
}

std::span<const BoxRow> true_boxes(const Batch& batch, std::int64_t sample) {
  const std::span all(static_cast<const BoxRow*>(batch.targets[sample].const_data_ptr()),
                      static_cast<std::size_t>(batch.targets.size(1)));
  return {all.begin(), std::ranges::find_if(all, [](const BoxRow& row) { return row.label < 0; })};
}

}  // namespace trainctl
