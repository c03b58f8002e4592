#pragma once

#include <array>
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
inline bool needs_every_sample(std::string_view metric) {
  return metric == "F1" || metric == "AUROC" || metric == "BinaryF1Score" || metric == "MatthewsCorrCoef" ||
         metric == "SpearmanCorrCoef";
}

/// Metrics under the names that Composer gives them for text. Other data gets them only if an evaluator names them.
inline constexpr std::array<std::string_view, 8> text_metrics = {
    "HFCrossEntropy", "Perplexity",       "LanguageCrossEntropy", "MaskedAccuracy",
    "BinaryF1Score",  "MatthewsCorrCoef", "MeanSquaredError",     "SpearmanCorrCoef"};

}  // namespace trainctl
