#include "inference/token_sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <vector>

namespace trainctl {

namespace {

struct Candidate {
  std::int64_t token;
  double weight;  ///< Its probability over the best token's.
};

/// The `top_k` likeliest tokens in order, or else all by their ids.
std::vector<std::int64_t> allowed_tokens(std::span<const float> scores, std::optional<std::int64_t> top_k) {
  std::vector<std::int64_t> tokens(scores.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (!top_k) return tokens;
  const auto kept = tokens.begin() + std::min(*top_k, std::ssize(tokens));
  std::ranges::partial_sort(tokens, kept, {},
                            [&](std::int64_t token) { return std::pair(-scores.begin()[token], token); });
  tokens.erase(kept, tokens.end());
  return tokens;
}

}  // namespace

std::int64_t sample_token(std::span<const float> scores, const SamplingSettings& settings, double draw) {
  const float best = std::ranges::max(scores);
  if (settings.temperature == 0) return std::ranges::find(scores, best) - scores.begin();

  std::vector<Candidate> candidates;
  double total = 0;
  for (const std::int64_t token : allowed_tokens(scores, settings.top_k)) {
    candidates.push_back({token, std::exp((scores.begin()[token] - best) / settings.temperature)});
    total += candidates.back().weight;
  }
  if (settings.top_p < 1 || settings.min_p > 0) {
    // Those below this hold less than 1 - top_p together. They are most of a vocabulary, and need not be sorted.
    const double negligible = (1 - settings.top_p) * total / static_cast<double>(candidates.size());
    const double least = std::min(std::max(negligible, settings.min_p), 1.0);
    std::erase_if(candidates, [&](const Candidate& one) { return one.weight < least; });
    std::ranges::sort(candidates, {},
                      [&](const Candidate& one) { return std::pair(-scores.begin()[one.token], one.token); });
  }

  std::vector<double> sums(candidates.size());
  std::transform_inclusive_scan(candidates.begin(), candidates.end(), sums.begin(), std::plus{},
                                std::mem_fn(&Candidate::weight));
  const auto last = std::lower_bound(sums.begin(), sums.end() - 1, settings.top_p * total);
  return candidates.begin()[std::upper_bound(sums.begin(), last, draw * *last) - sums.begin()].token;
}

void penalise_repeats(std::span<float> scores, std::span<const std::int32_t> text, double penalty) {
  if (penalty == 1) return;
  const auto factor = static_cast<float>(penalty);
  for (const std::size_t token : std::set<std::size_t>(text.begin(), text.end())) {
    if (token < scores.size()) scores[token] = scores[token] < 0 ? scores[token] * factor : scores[token] / factor;
  }
}

}  // namespace trainctl
