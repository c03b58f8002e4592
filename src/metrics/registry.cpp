#include "metrics/registry.h"

#include <algorithm>

#include "base/text.h"

namespace trainctl {
namespace {

std::vector<MetricList> all_metrics() {
  return {
      class_metrics(true),    regression_metrics(), probability_metrics(), label_metrics(),  next_token_metrics(),
      masked_token_metrics(), own_loss_metrics(),   preference_metrics(),  entity_metrics(), retrieval_metrics(),
      reranking_metrics(),    similarity_metrics(), mask_metrics(),        box_metrics(),
  };
}

}  // namespace

std::vector<std::string> names_of(const MetricList& metrics) {
  std::vector<std::string> names;
  names.reserve(metrics.size());
  for (const Metric* metric : metrics) names.emplace_back(metric->name);
  return names;
}

Direction usual_direction(std::string_view key) {
  const std::string last_part = lower(key.substr(key.rfind('/') + 1));
  for (const MetricList& list : all_metrics()) {
    for (const Metric* metric : list) {
      if (lower(metric->name) == last_part) return metric->direction;
    }
  }
  const std::string name = key.starts_with("metrics/") ? last_part : lower(key);
  const bool is_cost = name.find("loss") != std::string::npos || name.find("error") != std::string::npos;
  return is_cost ? Direction::min : Direction::max;
}

}  // namespace trainctl
