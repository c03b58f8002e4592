#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"

namespace trainctl {

/// Named numbers: the sums behind a metric, or what a component saves in a checkpoint.
using Numbers = std::map<std::string, double, std::less<>>;

/// Values to log, in the order that they were added.
using Metrics = std::vector<std::pair<std::string, double>>;

/// Whether a record is that of a training step, and not of an epoch or an evaluation.
inline bool is_of_a_step(const Metrics& record) { return !record.empty() && record.front().first == "loss/train"; }

/// The key that a metric of the data labelled `label` is logged under.
inline std::string metric_key(const std::string& label, const std::string& metric) {
  return "metrics/" + label + '/' + metric;
}

/// Starts the keys of what a constant guess scores: `baseline/LABEL/NAME`.
inline constexpr std::string_view baseline_prefix = "baseline/";

}  // namespace trainctl
