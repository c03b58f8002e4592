#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace trainctl {

struct SamplingSettings {
  double temperature = 1;  ///< 0 always takes the likeliest token.
  std::optional<std::int64_t> top_k;
  double top_p = 1;
  double min_p = 0;
};

/// The token that `draw`, uniform in [0, 1), picks. Scores are divided by the temperature; then the `top_k` best are
/// kept; then the fewest of those whose probability reaches `top_p`; then those that are at least `min_p` times as
/// likely as the best.
std::int64_t sample_token(std::span<const float> scores, const SamplingSettings& settings, double draw);

/// Makes the tokens of `text` less likely, each once (Keskar and others, 2019).
void penalise_repeats(std::span<float> scores, std::span<const std::int32_t> text, double penalty);

}  // namespace trainctl
