#include <ATen/ops/stack.h>

#include <cmath>

#include "core/objective.h"
#include "metrics/formulas.h"
#include "metrics/ranking.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void keep_scored_pairs(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "scored_pairs", at::stack({batch.outputs.flatten(), batch.targets.flatten()}, 1));
  if (batch.named.contains("queries")) keep_keys(state, "queries", batch.named.at("queries"));
}

/// A query whose passages are all equally relevant has no wrong order, and is left out.
void rank_by_query(const MetricOptions& /*options*/, MetricState& state) {
  const std::vector<float>& pairs = state.samples.at("scored_pairs");
  std::map<std::int64_t, std::vector<Candidate>> by_query;
  for (std::size_t at = 0; const std::int64_t query : state.keys.at("queries")) {
    by_query[query].push_back({pairs[at], pairs[at + 1]});
    at += 2;
  }
  for (auto& [query, candidates] : by_query) {
    const auto [worst, best] = std::ranges::minmax(candidates, {}, &Candidate::gain);
    if (worst.gain < best.gain) add_ranking(candidates, state.sums);
  }
}

void correlate_ranks(const MetricOptions& /*options*/, MetricState& state) {
  const double correlation = rank_correlation(state.samples.at("scored_pairs"));
  state.sums["correlation"] += std::isnan(correlation) ? 0 : correlation;
  state.sums["correlations"] += std::isnan(correlation) ? 0 : 1;
}

double mean_correlation(const MetricState& state, const MetricOptions& /*options*/) {
  return state.sums.at("correlation") / state.sums.at("correlations");
}

}  // namespace

MetricList reranking_metrics() {
  static const std::vector<Metric> of_ranks = ranking_metrics(keep_scored_pairs, rank_by_query);
  return {&of_ranks.at(0), &of_ranks.at(1), &of_ranks.at(2), probability_metrics().back()};
}

MetricList similarity_metrics() {
  static const Metric spearman{.name = "SpearmanCorrCoef",
                               .value = {{keep_scored_pairs}, mean_correlation, correlate_ranks},
                               .baseline = {{}, always_zero},
                               .memory = MetricMemory::number_per_sample};
  return {&spearman};
}

}  // namespace trainctl
