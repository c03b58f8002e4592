#include "nn/class_metrics.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace trainctl {

namespace {

/// The chance that a positive sample scores above a negative one, with ties counting half.
double chance_of_right_order(const std::vector<float>& positives, std::vector<float> negatives) {
  std::ranges::sort(negatives);
  double pairs = 0;
  for (const float score : positives) {
    const auto ties = std::ranges::equal_range(negatives, score);
    pairs += static_cast<double>(ties.begin() - negatives.begin()) + (0.5 * static_cast<double>(ties.size()));
  }
  return pairs / (static_cast<double>(positives.size()) * static_cast<double>(negatives.size()));
}

}  // namespace

double f1_score(std::span<const std::int64_t> labels, std::span<const std::int64_t> predicted, std::int64_t classes) {
  std::vector<double> hits(static_cast<std::size_t>(classes));
  std::vector<double> mentions(hits.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    ++mentions.at(static_cast<std::size_t>(labels[i]));
    ++mentions.at(static_cast<std::size_t>(predicted[i]));
    if (labels[i] == predicted[i]) ++hits[static_cast<std::size_t>(labels[i])];
  }
  double sum = 0;
  double count = 0;
  for (std::size_t label = classes == 2 ? 1 : 0; label < hits.size(); ++label) {
    if (mentions[label] == 0) continue;
    sum += 2 * hits[label] / mentions[label];
    ++count;
  }
  return count > 0 ? sum / count : 0;
}

double area_under_roc(std::span<const std::int64_t> labels, std::span<const float> probabilities,
                      std::int64_t classes) {
  if (std::ranges::any_of(probabilities, [](float value) { return std::isnan(value); })) return std::nan("");
  const auto width = static_cast<std::size_t>(classes);
  double sum = 0;
  double count = 0;
  for (std::size_t label = classes == 2 ? 1 : 0; label < width; ++label) {
    std::vector<float> positives;
    std::vector<float> negatives;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      (labels[i] == static_cast<std::int64_t>(label) ? positives : negatives)
          .push_back(probabilities[(i * width) + label]);
    }
    if (positives.empty() || negatives.empty()) continue;
    sum += chance_of_right_order(positives, std::move(negatives));
    ++count;
  }
  return count > 0 ? sum / count : std::nan("");
}

}  // namespace trainctl
