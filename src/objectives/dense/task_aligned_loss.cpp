#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include "core/device.h"
#include "objectives/dense/box_losses.h"

namespace trainctl {

// Task-aligned assignment (Feng and others, 2021). Of the points inside a true box, the ten whose own predictions agree
// best with it, by score and by IoU, learn that box. Their class's score learns how well they agree, so that scores
// rank boxes by their quality. All other scores learn 0.

namespace {

constexpr std::size_t points_a_box = 10;
constexpr double giou_weight = 2.5;

struct AlignedPoint {
  const BoxRow* box = nullptr;
  double alignment = 0;
  float overlap = 0;
};

/// One sample's predictions and targets, with a row for each point.
struct PointRows {
  const BoundingBox* predicted;
  const float* scores;
  float* target_scores;
  float* score_weights;
  BoundingBox* target_boxes;
};

/// A box that is smaller than the finest step might hold no point, so it is widened for that test.
BoundingBox reach_of(const BoxRow& row, const DetectorLayout& layout) {
  const auto least = static_cast<float>(1.5 * std::ranges::min(layout.levels, {}, &DetectorLayout::Level::step).step);
  const float across = std::max(least - (row.right - row.left), 0.0F) / 2;
  const float down = std::max(least - (row.bottom - row.top), 0.0F) / 2;
  return {row.left - across, row.top - down, row.right + across, row.bottom + down};
}

/// A point that several boxes want goes to the one that its prediction overlaps most.
std::vector<AlignedPoint> align_points(const PriorBoxes& priors, std::span<const BoxRow> truth, const PointRows& rows,
                                       std::size_t classes) {
  const std::span<const BoundingBox> points = priors.boxes();
  std::vector<AlignedPoint> assigned(points.size());
  std::vector<std::pair<AlignedPoint, std::size_t>> candidates;
  for (const BoxRow& row : truth) {
    const BoundingBox reach = reach_of(row, priors.layout());
    const auto label = static_cast<std::size_t>(row.label);
    candidates.clear();
    for (std::size_t point = 0; point < points.size(); ++point) {
      if (!holds_centre_of(reach, points[point])) continue;
      if (row.is_crowd != 0) {
        rows.score_weights[(point * classes) + label] = 0;
        continue;
      }
      // A box that has drifted off must still be learnt from.
      const float overlap = std::max(0.01F, intersection_over_union(corners_of(row), rows.predicted[point]));
      const double score = std::max(1e-12F, rows.scores[(point * classes) + label]);
      candidates.push_back({{&row, std::sqrt(score) * std::pow(overlap, 6), overlap}, point});
    }
    std::ranges::stable_sort(candidates, std::greater(),
                             [](const auto& candidate) { return candidate.first.alignment; });
    for (const auto& [candidate, point] : std::span(candidates).first(std::min(points_a_box, candidates.size()))) {
      if (candidate.overlap > assigned[point].overlap) assigned[point] = candidate;
    }
  }
  return assigned;
}

/// The best point of a box learns its largest IoU, and the others less, in proportion.
void write_point_targets(const std::vector<AlignedPoint>& assigned, const PointRows& rows, std::size_t classes) {
  std::map<const BoxRow*, AlignedPoint> best;
  for (const AlignedPoint& point : assigned) {
    if (point.box == nullptr) continue;
    AlignedPoint& own = best[point.box];
    own.alignment = std::max(own.alignment, point.alignment);
    own.overlap = std::max(own.overlap, point.overlap);
  }
  for (std::size_t point = 0; point < assigned.size(); ++point) {
    const auto& [box, alignment, overlap] = assigned[point];
    if (box == nullptr) continue;
    const std::size_t place = (point * classes) + static_cast<std::size_t>(box->label);
    rows.target_scores[place] = static_cast<float>(alignment / best.at(box).alignment * best.at(box).overlap);
    rows.score_weights[place] = 1;
    rows.target_boxes[point] = corners_of(*box);
  }
}

/// One less the generalised IoU (Rezatofighi and others, 2019), for each pair of rows.
Tensor giou_losses(const Tensor& boxes, const Tensor& others) {
  constexpr double least_area = 1e-7;
  const auto area_between = [](const Tensor& low, const Tensor& high) {
    const Tensor sides = high.sub(low).clamp_min(0);
    return sides.select(1, 0).mul(sides.select(1, 1));
  };
  const std::vector<Tensor> a = boxes.chunk(2, 1);
  const std::vector<Tensor> b = others.chunk(2, 1);
  const Tensor shared = area_between(a[0].maximum(b[0]), a[1].minimum(b[1]));
  const Tensor joined = area_between(a[0], a[1]).add(area_between(b[0], b[1])).sub(shared).add(least_area);
  const Tensor hull = area_between(a[0].minimum(b[0]), a[1].maximum(b[1])).add(least_area);
  return shared.div(joined).add(joined.div(hull)).neg().add(2);
}

}  // namespace

double count_aligned_points(const Batch& batch) {
  std::size_t boxes = 0;
  for (std::int64_t sample = 0; sample < batch.size(); ++sample) {
    boxes += std::max<std::size_t>(true_boxes(batch, sample).size(), 1);
  }
  return static_cast<double>(boxes * points_a_box);
}

Tensor task_aligned_loss(const PriorBoxes& priors, const Tensor& rows, const Batch& batch) {
  const Tensor boxes = priors.decode(rows);
  const Tensor logits = rows.slice(2, 4);
  const Tensor predicted = boxes.detach().cpu().contiguous();
  const Tensor scores = logits.detach().sigmoid().cpu().contiguous();
  const Tensor target_scores = at::zeros(scores.sizes());
  const Tensor score_weights = at::ones(scores.sizes());
  const Tensor target_boxes = at::zeros(predicted.sizes());
  const auto classes = static_cast<std::size_t>(scores.size(2));
  for (std::int64_t sample = 0; sample < rows.size(0); ++sample) {
    const PointRows own{.predicted = static_cast<const BoundingBox*>(predicted[sample].const_data_ptr()),
                        .scores = scores[sample].const_data_ptr<float>(),
                        .target_scores = target_scores[sample].data_ptr<float>(),
                        .score_weights = score_weights[sample].data_ptr<float>(),
                        .target_boxes = static_cast<BoundingBox*>(target_boxes[sample].data_ptr())};
    write_point_targets(align_points(priors, true_boxes(batch, sample), own, classes), own, classes);
  }

  const Tensor class_loss = at::binary_cross_entropy_with_logits(
      logits, to_device_of(target_scores, rows), to_device_of(score_weights, rows), {}, at::Reduction::Sum);
  const Tensor qualities = target_scores.sum(2).flatten();
  const Tensor positives = qualities.nonzero().flatten();
  const auto of_positives = [&](const Tensor& values) {
    return to_device_of(index_select(values, 0, positives), rows);
  };
  const Tensor box_losses = giou_losses(of_positives(boxes.flatten(0, 1)), of_positives(target_boxes.flatten(0, 1)));
  return class_loss.add(box_losses.mul(of_positives(qualities)).sum(), giou_weight);
}

}  // namespace trainctl
