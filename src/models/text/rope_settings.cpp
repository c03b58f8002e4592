#include "models/text/rope_settings.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "config/checker.h"

namespace trainctl {
namespace {

/// Llama 3 leaves the high frequencies alone, divides the low ones, and interpolates between.
double scaled(double frequency, const RopeSettings& rope) {
  if (rope.method() == RopeType::unscaled) return frequency;
  const double divided = frequency / rope.factor.value();
  if (rope.method() == RopeType::linear) return divided;
  const double periods =
      static_cast<double>(rope.original_max_position_embeddings.value()) * frequency / (2 * std::numbers::pi);
  const double low = rope.low_freq_factor.value();
  return std::lerp(divided, frequency, std::clamp((periods - low) / (rope.high_freq_factor.value() - low), 0.0, 1.0));
}

}  // namespace

void RopeSettings::describe(Fields& f) {
  f("rope_type", rope_type, "How the frequencies are scaled for longer texts.");
  f("type", type, "The older name of rope_type.");
  f("rope_theta", rope_theta, "Replaces the config's own.", {.above = 0});
  f("factor", factor, "What the frequencies are divided by.", {.above = 0});
  f("low_freq_factor", low_freq_factor,
    "For llama3: frequencies with fewer periods in the original length are scaled in full.");
  f("high_freq_factor", high_freq_factor, "For llama3: frequencies with more periods than this are left alone.");
  f("original_max_position_embeddings", original_max_position_embeddings, "For llama3: the original length.",
    {.min = 1});
}

void RopeSettings::resolve(Checker& check) {
  if (!check.is_valid("rope_type") || !check.is_valid("type")) return;
  if (factor.has_value() == (method() == RopeType::unscaled)) {
    check.fail("factor", "goes with the rope_type linear or llama3; give both or neither");
  }
  if (method() == RopeType::llama3 &&
      !(low_freq_factor && low_freq_factor < high_freq_factor && original_max_position_embeddings)) {
    check.fail(
        "rope_type",
        "llama3 needs low_freq_factor, a larger high_freq_factor, and original_max_position_embeddings; add them");
  }
}

std::vector<float> RopeSettings::frequencies(std::int64_t head_width, double usual_theta) const {
  const auto theta = static_cast<float>(rope_theta.value_or(usual_theta));
  std::vector<float> all;
  for (std::int64_t channel = 0; channel < head_width; channel += 2) {
    const float frequency = 1 / std::pow(theta, static_cast<float>(channel) / static_cast<float>(head_width));
    all.push_back(static_cast<float>(scaled(frequency, *this)));
  }
  return all;
}

}  // namespace trainctl
