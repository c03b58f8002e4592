#include "objectives/decision_threshold.h"

#include <algorithm>

#include "base/error.h"

namespace trainctl {

bool chooses_threshold(const MetricOptions& options) {
  return options.threshold_rule || std::ranges::any_of(options.parts, chooses_threshold);
}

DecisionThreshold Codec<DecisionThreshold>::read(const Node& node) {
  if (node.is_none()) return {};
  if (std::ranges::count(enum_names<ThresholdRule>, lower(node.text)) > 0) {
    return {.rule = Codec<ThresholdRule>::read(node)};
  }
  const double value = std::strtod(node.text.c_str(), nullptr);
  if (value > 0 && value < 1) return {.value = Codec<double>::read(node)};
  throw BadValue(node.description(),
                 " is not an option; write a probability between 0 and 1, or f1, balanced_accuracy or accuracy");
}

Node Codec<DecisionThreshold>::write(const DecisionThreshold& threshold) {
  return threshold.rule ? Codec<ThresholdRule>::write(*threshold.rule)
                        : Codec<std::optional<double>>::write(threshold.value);
}

}  // namespace trainctl
