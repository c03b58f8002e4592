#include "inference/token_sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

namespace trainctl {

std::int64_t sample_token(std::span<const float> scores, const SamplingSettings& settings, double draw) {
  const auto best = std::ranges::max_element(scores);
  if (settings.temperature == 0) return best - scores.begin();

  std::vector<std::int64_t> tokens(scores.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto kept = tokens.begin() + std::min(settings.top_k.value_or(std::ssize(tokens)), std::ssize(tokens));
  if (settings.top_k || settings.top_p < 1 || settings.min_p > 0) {
    std::ranges::partial_sort(tokens, kept, {},
                              [&](std::int64_t token) { return std::pair(-scores.begin()[token], token); });
  }
  tokens.erase(kept, tokens.end());

  std::vector<double> sums(tokens.size());
  std::transform_inclusive_scan(tokens.begin(), tokens.end(), sums.begin(), std::plus{}, [&](std::int64_t token) {
    return std::exp((scores.begin()[token] - *best) / settings.temperature);
  });
  auto last = std::ranges::lower_bound(sums, settings.top_p * sums.back());
  while (last != sums.begin() && settings.min_p > 0 && *last - *(last - 1) < settings.min_p) --last;
  return tokens.begin()[std::upper_bound(sums.begin(), last, draw * *last) - sums.begin()];
}

void penalise_repeats(std::span<float> scores, std::span<const std::int32_t> text, double penalty) {
  if (penalty == 1) return;
  const auto factor = static_cast<float>(penalty);
  for (const std::size_t token : std::set<std::size_t>(text.begin(), text.end())) {
    if (token < scores.size()) scores[token] = scores[token] < 0 ? scores[token] * factor : scores[token] / factor;
  }
}

}  // namespace trainctl
