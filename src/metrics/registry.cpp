#include "metrics/registry.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace trainctl {
namespace {

std::vector<MetricList> all_metrics() {
  return {
      class_metrics(true),  regression_metrics(),   probability_metrics(), label_metrics(),
      next_token_metrics(), masked_token_metrics(), own_loss_metrics(),    preference_metrics(),
      entity_metrics(),     retrieval_metrics(),    reranking_metrics(),   similarity_metrics(),
      mask_metrics(),       box_metrics(),          quantile_metrics(),    threshold_metrics(),
  };
}

std::optional<Direction> direction_by_word(std::string_view word) {
  if (is_among(word, {"err", "mse", "nll", "kl", "kld", "bce", "ce", "ppl", "penalty"})) return Direction::min;
  if (is_among(word, {"acc", "auc", "iou", "psnr", "ssim"})) return Direction::max;
  for (const MetricList& list : all_metrics()) {
    for (const Metric* metric : list) {
      if (lower(metric->name) == word) return metric->direction;
    }
  }
  return std::nullopt;
}

/// A head's metric and a model's own number end in what they measure, as price_RMSE does.
std::optional<Direction> known_direction(std::string_view key) {
  const std::string last_part = lower(key.substr(key.rfind('/') + 1));
  if (const auto direction = direction_by_word(last_part)) return direction;
  if (const auto direction = direction_by_word(last_part.substr(last_part.find_last_of("_.") + 1))) return direction;
  const std::string name = key.starts_with("metrics/") ? last_part : lower(key);
  const bool is_cost = name.find("loss") != std::string::npos || name.find("error") != std::string::npos;
  return is_cost ? std::optional(Direction::min) : std::nullopt;
}

}  // namespace

void RenamedMetrics::add(const Metric& metric, std::string name, std::size_t part) {
  Entry& entry = *entries_.emplace_back(std::make_unique<Entry>(std::move(name), metric));
  entry.metric.name = entry.name;
  entry.metric.part = part;
  list_.push_back(&entry.metric);
}

std::vector<std::string> names_of(const MetricList& metrics) {
  std::vector<std::string> names;
  names.reserve(metrics.size());
  for (const Metric* metric : metrics) names.emplace_back(metric->name);
  return names;
}

Direction usual_direction(std::string_view key) { return known_direction(key).value_or(Direction::max); }

Direction direction_of(const std::string& key, std::optional<Direction> written, std::string_view remedy) {
  if (const std::optional<Direction> direction = written ? written : known_direction(key)) return *direction;
  throw BadValue("the name of ", key, " does not say whether more or less is better; set ", remedy, " to min or max");
}

}  // namespace trainctl
