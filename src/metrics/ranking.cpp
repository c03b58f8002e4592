#include "metrics/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/objective.h"

namespace trainctl {
namespace {

constexpr std::size_t deepest_rank = 100;
constexpr std::size_t usual_depth = 10;

struct RankingSum {
  const char* name;
  const char* queries;  ///< The sum that it is divided by.
};

constexpr std::array<RankingSum, 7> ranking_sums = {{{"NDCGAt10", "queries"},
                                                     {"MRRAt10", "answerable"},
                                                     {"AccuracyAt1", "answerable"},
                                                     {"AccuracyAt10", "answerable"},
                                                     {"RecallAt1", "answerable"},
                                                     {"RecallAt10", "answerable"},
                                                     {"RecallAt100", "answerable"}}};

bool is_relevant(const Candidate& candidate) { return candidate.gain >= 0.5F; }

std::span<Candidate> top_of(std::span<Candidate> all, std::size_t depth) {
  return all.first(std::min(depth, all.size()));
}

double discounted_gain(std::span<Candidate> ranked) {
  double sum = 0;
  for (double rank = 1; const Candidate& candidate : top_of(ranked, usual_depth)) {
    sum += candidate.gain / std::log2(++rank);
  }
  return sum;
}

template <std::size_t Index>
double mean_over_queries(const MetricState& state, const MetricOptions& /*options*/) {
  const auto [name, queries] = ranking_sums[Index];
  return state.sums.contains(name) ? state.sums.at(name) / state.sums.at(queries) : std::nan("");
}

}  // namespace

void add_ranking(std::span<Candidate> candidates, Numbers& sums) {
  const auto sort_top = [&](std::size_t depth, const auto& rank_of) {
    std::ranges::partial_sort(candidates, top_of(candidates, depth).end(), std::greater{}, rank_of);
  };
  sort_top(usual_depth, &Candidate::gain);
  const double ideal = discounted_gain(candidates);
  if (ideal == 0) return;
  const auto relevant = static_cast<double>(std::ranges::count_if(candidates, is_relevant));
  ++sums["queries"];
  sums["answerable"] += relevant > 0 ? 1 : 0;
  if (std::ranges::any_of(candidates, [](const Candidate& own) { return std::isnan(own.score); })) {
    for (const RankingSum& sum : ranking_sums) sums[sum.name] = std::nan("");
    return;
  }

  sort_top(deepest_rank, [](const Candidate& own) { return std::pair(own.score, -own.gain); });
  sums["NDCGAt10"] += discounted_gain(candidates) / ideal;
  if (relevant == 0) return;
  const auto found_within = [&](std::size_t depth) {
    return static_cast<double>(std::ranges::count_if(top_of(candidates, depth), is_relevant));
  };
  const auto first = static_cast<double>(std::ranges::find_if(candidates, is_relevant) - candidates.begin());
  sums["MRRAt10"] += first < usual_depth ? 1 / (first + 1) : 0;
  sums["AccuracyAt1"] += found_within(1);
  sums["AccuracyAt10"] += std::min(found_within(usual_depth), 1.0);
  sums["RecallAt1"] += found_within(1) / relevant;
  sums["RecallAt10"] += found_within(usual_depth) / relevant;
  sums["RecallAt100"] += found_within(deepest_rank) / relevant;
}

std::vector<Metric> ranking_metrics(Statistic statistic, Summary summary) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::vector{Metric{.name = ranking_sums[Index].name,
                              .value = {{statistic}, mean_over_queries<Index>, summary},
                              .memory = MetricMemory::number_per_sample}...};
  }(std::make_index_sequence<ranking_sums.size()>());
}

}  // namespace trainctl
