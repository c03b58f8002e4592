#include "metrics/formulas.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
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

/// Of every second value from `first` on, less the mean rank.
std::vector<double> centred_ranks(std::span<const float> pairs, std::size_t first) {
  std::vector<float> sorted;
  for (std::size_t i = first; i < pairs.size(); i += 2) sorted.push_back(pairs[i]);
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (std::size_t i = first; i < pairs.size(); i += 2) {
    const auto ties = std::ranges::equal_range(sorted, pairs[i]);
    ranks.push_back(static_cast<double>((ties.begin() - sorted.begin()) - (sorted.end() - ties.end())) / 2);
  }
  return ranks;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

double f1_score(std::span<const float> labels, std::span<const float> predicted, std::int64_t classes,
                std::int64_t positive) {
  std::vector<double> hits(static_cast<std::size_t>(classes));
  std::vector<double> mentions(hits.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    ++mentions.at(static_cast<std::size_t>(labels[i]));
    ++mentions.at(static_cast<std::size_t>(predicted[i]));
    if (labels[i] == predicted[i]) ++hits[static_cast<std::size_t>(labels[i])];
  }
  double sum = 0;
  double count = 0;
  for (std::size_t label = 0; label < hits.size(); ++label) {
    if (mentions[label] == 0 || (classes == 2 && std::cmp_not_equal(label, positive))) continue;
    sum += 2 * hits[label] / mentions[label];
    ++count;
  }
  return count > 0 ? sum / count : 0;
}

double average_precision(std::vector<std::pair<float, bool>> ranked) {
  if (std::ranges::any_of(ranked, [](const auto& sample) { return std::isnan(sample.first); })) return std::nan("");
  std::ranges::sort(ranked, std::greater{});
  double hits = 0;
  double hits_before = 0;
  double sum = 0;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    if (ranked[i].second) ++hits;
    if (i + 1 < ranked.size() && ranked[i + 1].first == ranked[i].first) continue;  // Ties share a threshold.
    const double precision = hits / static_cast<double>(i + 1);
    sum += (hits - hits_before) * precision;
    hits_before = hits;
  }
  return sum / hits;
}

double entropy_of(std::span<const double> counts) {
  const double all = std::reduce(counts.begin(), counts.end());
  double sum = 0;
  for (const double count : counts) sum -= count > 0 ? count * std::log(count / all) : 0;
  return sum / all;
}

double largest_share(std::span<const double> counts) {
  return counts.empty() ? std::nan("") : std::ranges::max(counts) / std::reduce(counts.begin(), counts.end());
}

double area_under_roc(std::span<const float> labels, std::span<const float> probabilities, std::int64_t classes) {
  if (std::ranges::any_of(probabilities, [](float value) { return std::isnan(value); })) return std::nan("");
  const auto width = static_cast<std::size_t>(classes);
  double sum = 0;
  double count = 0;
  for (std::size_t label = classes == 2 ? 1 : 0; label < width; ++label) {
    std::vector<float> positives;
    std::vector<float> negatives;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      (labels[i] == static_cast<float>(label) ? positives : negatives).push_back(probabilities[(i * width) + label]);
    }
    if (positives.empty() || negatives.empty()) continue;
    sum += chance_of_right_order(positives, std::move(negatives));
    ++count;
  }
  return count > 0 ? sum / count : std::nan("");
}

double matthews_correlation(std::span<const float> labels, std::span<const float> predicted, std::int64_t classes) {
  std::vector<double> true_counts(static_cast<std::size_t>(classes));
  std::vector<double> predicted_counts(true_counts.size());
  double correct = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    ++true_counts.at(static_cast<std::size_t>(labels[i]));
    ++predicted_counts.at(static_cast<std::size_t>(predicted[i]));
    if (labels[i] == predicted[i]) ++correct;
  }
  const auto all = static_cast<double>(labels.size());
  const double spread =
      ((all * all) - dot(true_counts, true_counts)) * ((all * all) - dot(predicted_counts, predicted_counts));
  return spread > 0 ? ((correct * all) - dot(true_counts, predicted_counts)) / std::sqrt(spread) : 0;
}

double rank_correlation(std::span<const float> pairs) {
  if (std::ranges::any_of(pairs, [](float value) { return std::isnan(value); })) return std::nan("");
  const std::vector<double> first = centred_ranks(pairs, 0);
  const std::vector<double> second = centred_ranks(pairs, 1);
  return dot(first, second) / std::sqrt(dot(first, first) * dot(second, second));
}

}  // namespace trainctl
