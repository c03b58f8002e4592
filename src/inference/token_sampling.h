#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace trainctl {

struct SamplingSettings {
  double temperature = 1;  ///< 0 always takes the likeliest token.
  std::optional<std::int64_t> top_k;
  double top_p = 1;
};

/// The token that `draw`, uniform in [0, 1), picks. Scores are divided by the temperature; then the `top_k` best are
/// kept; then the fewest of those whose probability reaches `top_p`.
std::int64_t sample_token(std::span<const float> scores, const SamplingSettings& settings, double draw);

}  // namespace trainctl
