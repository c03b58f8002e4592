#pragma once

#include <span>

#include "metrics/metric.h"

namespace trainctl {

/// What is found for a query. It is relevant from a gain of 0.5 on.
struct Candidate {
  float score = 0;
  float gain = 0;
};

/// Adds one query to the sums behind the metrics of a ranking. Of equal scores the worse candidate comes first, so a
/// model that tells nothing apart gains nothing. It reorders `candidates`.
void add_ranking(std::span<Candidate> candidates, Numbers& sums);

/// As sentence-transformers defines them: NDCGAt10, MRRAt10, AccuracyAt1, and then those of recall. `summary` calls
/// `add_ranking`.
std::vector<Metric> ranking_metrics(Statistic statistic, Summary summary);

}  // namespace trainctl
