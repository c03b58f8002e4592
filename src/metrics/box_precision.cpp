#include "metrics/box_precision.h"

#include <algorithm>
#include <cmath>
#include <map>

// At each IoU threshold, an image's detections choose in turn, best first, the free true box that they overlap most.
// Over all images, the detections of a class then trace a curve of precision against recall. The AP is the mean, over
// 101 recalls, of the best precision at that recall or beyond.

namespace trainctl {
namespace {

constexpr std::size_t most_detections = 100;
constexpr int recall_points = 101;

/// Rounded as `numpy.linspace` rounds it, since an IoU can lie exactly on a threshold.
double iou_threshold(std::size_t index) {
  constexpr double step = (0.95 - 0.5) / (iou_threshold_count - 1);
  const volatile double offset = static_cast<double>(index) * step;  // Not fused with the sum.
  return index + 1 == iou_threshold_count ? 0.95 : 0.5 + offset;
}

bool counts_neither_way(const TrueBox& truth) { return truth.is_crowd || truth.is_ignored; }

/// The IoU, or for a crowd the share of the detection that lies in it.
double box_overlap(const BoundingBox& found, const TrueBox& truth) {
  const auto area = [](double left, double top, double right, double bottom) {
    return std::max(right - left, 0.0) * std::max(bottom - top, 0.0);
  };
  const BoundingBox& box = truth.box;
  const double intersection = area(std::max(found.left, box.left), std::max(found.top, box.top),
                                   std::min(found.right, box.right), std::min(found.bottom, box.bottom));
  const double found_area = area(found.left, found.top, found.right, found.bottom);
  const double true_area = area(box.left, box.top, box.right, box.bottom);
  const double overlap = intersection / (truth.is_crowd ? found_area : found_area + true_area - intersection);
  return std::isnan(overlap) ? 0 : overlap;
}

/// `found` is best first, and `truth` has the boxes that count first.
void match_class(std::span<const Detection> found, std::span<const TrueBox> truth, std::vector<MatchedDetection>& out) {
  std::vector<std::uint16_t> taken(truth.size());
  std::vector<double> overlaps(truth.size());
  for (const Detection& detection : found) {
    for (std::size_t i = 0; i < truth.size(); ++i) overlaps[i] = box_overlap(detection.box, truth[i]);
    MatchedDetection result{.label = detection.label, .score = detection.score};
    for (std::size_t threshold = 0; threshold < iou_threshold_count; ++threshold) {
      const auto bit = static_cast<std::uint16_t>(1U << threshold);
      double best_overlap = iou_threshold(threshold);
      const TrueBox* best = nullptr;
      for (std::size_t i = 0; i < truth.size(); ++i) {
        if (best != nullptr && !counts_neither_way(*best) && counts_neither_way(truth[i])) break;
        if (((taken[i] & bit) != 0 && !truth[i].is_crowd) || overlaps[i] < best_overlap) continue;
        best_overlap = overlaps[i];
        best = &truth[i];
      }
      if (best == nullptr) continue;
      taken[static_cast<std::size_t>(best - truth.data())] |= bit;
      result.matched |= bit;
      if (counts_neither_way(*best)) result.ignored |= bit;
    }
    out.push_back(result);
  }
}

/// `ranked` is one class's, best first.
double average_box_precision(std::span<const MatchedDetection> ranked, std::size_t threshold, double true_count) {
  const unsigned bit = 1U << threshold;
  // Precision peaks at the true positives, so the curve needs no other points.
  std::vector<double> precisions;
  double counted = 0;
  for (const MatchedDetection& detection : ranked) {
    if ((detection.ignored & bit) != 0) continue;
    ++counted;
    if ((detection.matched & bit) != 0) precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  for (std::size_t i = precisions.size(); i > 1; --i) {
    precisions[i - 2] = std::max(precisions[i - 2], precisions[i - 1]);
  }
  double sum = 0;
  std::size_t at = 0;
  for (int point = 0; point < recall_points; ++point) {
    const double recall = point * 0.01;
    while (at < precisions.size() && static_cast<double>(at + 1) / true_count < recall) ++at;
    if (at < precisions.size()) sum += precisions[at];
  }
  return sum / recall_points;
}

}  // namespace

std::vector<MatchedDetection> match_detections(std::span<const Detection> found, std::span<const TrueBox> truth) {
  std::map<std::int64_t, std::vector<Detection>> classes;
  for (const Detection& detection : found) {
    if (!std::isnan(detection.score)) classes[detection.label].push_back(detection);
  }
  std::vector<MatchedDetection> matches;
  for (auto& [label, detections] : classes) {
    std::ranges::stable_sort(detections, std::ranges::greater{}, &Detection::score);
    detections.resize(std::min(detections.size(), most_detections));
    std::vector<TrueBox> boxes;
    for (const TrueBox& box : truth) {
      if (box.label == label) boxes.push_back(box);
    }
    std::ranges::stable_sort(boxes, {}, counts_neither_way);
    match_class(detections, boxes, matches);
  }
  return matches;
}

std::vector<std::array<double, iou_threshold_count>> average_precisions(std::vector<MatchedDetection> all,
                                                                        std::span<const double> true_counts) {
  std::ranges::stable_sort(all, [](const MatchedDetection& a, const MatchedDetection& b) {
    return a.label != b.label ? a.label < b.label : a.score > b.score;
  });
  std::vector<std::array<double, iou_threshold_count>> precisions(true_counts.size());
  for (std::size_t label = 0; label < true_counts.size(); ++label) {
    const auto ranked = std::ranges::equal_range(all, static_cast<std::int64_t>(label), {}, &MatchedDetection::label);
    const double count = true_counts[label];
    for (std::size_t threshold = 0; threshold < iou_threshold_count; ++threshold) {
      precisions[label][threshold] = count > 0 ? average_box_precision(ranked, threshold, count) : std::nan("");
    }
  }
  return precisions;
}

}  // namespace trainctl
