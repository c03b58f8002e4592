#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace trainctl {

/// Named numbers: the sums behind a metric, or what a component saves in a checkpoint.
using Numbers = std::map<std::string, double, std::less<>>;

/// Values to log, in the order that they were added.
using Metrics = std::vector<std::pair<std::string, double>>;

/// The key that a metric of the data labelled `label` is logged under.
inline std::string metric_key(const std::string& label, const std::string& metric) {
  return "metrics/" + label + '/' + metric;
}

/// Whether a metric is no sum, so that measuring it keeps every sample's result.
inline bool needs_every_sample(std::string_view metric) { return metric == "F1" || metric == "AUROC"; }

}  // namespace trainctl
