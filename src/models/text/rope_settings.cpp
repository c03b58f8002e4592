#include "models/text/rope_settings.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "config/checker.h"

namespace trainctl {
namespace {

/// The settings, with what the rest of the config adds to them.
struct RopeScaling {
  const RopeSettings& rope;
  double theta;
  double width;
  double original_length;
  double factor;

  double scaled(double frequency, std::size_t pair) const {
    switch (rope.method()) {
      case RopeType::unscaled: return frequency;
      case RopeType::linear: return frequency / factor;
      case RopeType::llama3: return std::lerp(frequency / factor, frequency, llama3_share(frequency));
      case RopeType::yarn: return std::lerp(frequency, frequency / factor, yarn_share(static_cast<double>(pair)));
      case RopeType::longrope:
      case RopeType::su: break;
    }
    return frequency / rope.short_factor.value().at(pair);
  }

  /// Llama 3 leaves the high frequencies alone, divides the low ones, and interpolates between.
  double llama3_share(double frequency) const {
    const double periods = original_length * frequency / (2 * std::numbers::pi);
    const double low = rope.low_freq_factor.value();
    return std::clamp((periods - low) / (rope.high_freq_factor.value() - low), 0.0, 1.0);
  }

  /// YaRN (Peng and others, 2023) does the same, along a ramp over the pairs' numbers.
  double yarn_share(double pair) const {
    const auto pair_with = [&](double periods) {
      return width * std::log(original_length / (periods * 2 * std::numbers::pi)) / (2 * std::log(theta));
    };
    double first = pair_with(rope.beta_fast.value_or(32));
    double last = pair_with(rope.beta_slow.value_or(1));
    if (rope.truncate.value_or(true)) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, width - 1);
    constexpr double shortest_ramp = 0.001;
    return std::clamp((pair - first) / (last == first ? shortest_ramp : last - first), 0.0, 1.0);
  }

  /// Attention over more positions is flatter. Longer queries and keys make up for that.
  double attention_factor() const {
    if (rope.attention_factor) return *rope.attention_factor;
    if (factor <= 1) return 1;
    if (rope.method() == RopeType::longrope) return std::sqrt(1 + (std::log(factor) / std::log(original_length)));
    if (rope.method() != RopeType::yarn) return 1;
    const auto growth = [&](double rate) { return (0.1 * rate * std::log(factor)) + 1; };
    const bool has_both_rates = rope.mscale.value_or(0) != 0 && rope.mscale_all_dim.value_or(0) != 0;
    return has_both_rates ? growth(rope.mscale.value()) / growth(rope.mscale_all_dim.value()) : growth(1);
  }
};

}  // namespace

void RopeSettings::describe(Fields& f) {
  const FieldOptions positive{.above = 0, .since = 2};
  f("rope_type", rope_type, "How the frequencies are scaled for longer texts.");
  f("type", type, "The older name of rope_type.");
  f("rope_theta", rope_theta, "Replaces the config's own.", {.above = 0});
  f("factor", factor, "What the frequencies are divided by.", {.above = 0});
  f("low_freq_factor", low_freq_factor,
    "For llama3: frequencies with fewer periods in the original length are scaled in full.");
  f("high_freq_factor", high_freq_factor, "For llama3: frequencies with more periods than this are left alone.");
  f("original_max_position_embeddings", original_max_position_embeddings,
    "For llama3, yarn and longrope: the original length.", {.min = 1});
  f("attention_factor", attention_factor, "For yarn and longrope: multiplies queries and keys. Default: from factor.",
    positive);
  f("beta_fast", beta_fast, "For yarn: frequencies with more periods than this are left alone. Default: 32.", positive);
  f("beta_slow", beta_slow, "For yarn: frequencies with fewer periods are scaled in full. Default: 1.", positive);
  f("mscale", mscale, "For yarn: with mscale_all_dim, it gives the attention factor.", {.min = 0, .since = 2});
  f("mscale_all_dim", mscale_all_dim, "For yarn: the same for that factor's divisor.", {.min = 0, .since = 2});
  f("truncate", truncate, "For yarn: round the ends of its ramp to whole channels. Default: true.", {.since = 2});
  f("short_factor", short_factor, "For longrope: what each frequency is divided by.", positive);
  f("long_factor", long_factor, "For longrope: the same beyond the original length. Such texts are refused.", positive);
  f("partial_rotary_factor", partial_rotary_factor, "The share of a head that is rotated. Only phi3 takes less than 1.",
    {.above = 0, .max = 1, .since = 2});
}

void RopeSettings::resolve(Checker& check) {
  if (!check.is_valid("rope_type") || !check.is_valid("type")) return;
  const bool is_yarn = method() == RopeType::yarn;
  const bool is_longrope = method() == RopeType::longrope;
  const bool implies_factor = is_longrope || (is_yarn && original_max_position_embeddings);
  if (!implies_factor && factor.has_value() == (method() == RopeType::unscaled)) {
    check.fail("factor", "goes with the rope_type linear, llama3 or yarn; give both or neither");
  }
  if (method() == RopeType::llama3 &&
      !(low_freq_factor && low_freq_factor < high_freq_factor && original_max_position_embeddings)) {
    check.fail(
        "rope_type",
        "llama3 needs low_freq_factor, a larger high_freq_factor, and original_max_position_embeddings; add them");
  }
  if (is_longrope && !(short_factor && long_factor)) {
    check.fail("rope_type", "longrope needs short_factor and long_factor; add them");
  }
  for (const auto& [key, is_stray] : {std::pair("attention_factor", attention_factor && !is_yarn && !is_longrope),
                                      {"beta_fast", beta_fast && !is_yarn},
                                      {"beta_slow", beta_slow && !is_yarn},
                                      {"mscale", mscale && !is_yarn},
                                      {"mscale_all_dim", mscale_all_dim && !is_yarn},
                                      {"truncate", truncate.has_value() && !is_yarn},
                                      {"short_factor", short_factor && !is_longrope},
                                      {"long_factor", long_factor && !is_longrope}}) {
    if (is_stray) check.fail(key, "has no effect with this rope_type; remove it");
  }
}

RopeType RopeSettings::method() const {
  const RopeType written = rope_type.value_or(type.value_or(RopeType::unscaled));
  return written == RopeType::su ? RopeType::longrope : written;
}

std::int64_t RopeSettings::rotary_width(std::int64_t head_width) const {
  return static_cast<std::int64_t>(static_cast<double>(head_width) * partial_rotary_factor.value_or(1));
}

std::int64_t RopeSettings::longest_text(std::int64_t max_positions) const {
  if (method() != RopeType::longrope) return max_positions;
  return std::min(max_positions, original_max_position_embeddings.value_or(max_positions));
}

RopeSpec RopeSettings::spec(std::int64_t head_width, double usual_theta, std::int64_t max_positions) const {
  const std::int64_t width = rotary_width(head_width);
  const auto original_length = static_cast<double>(original_max_position_embeddings.value_or(max_positions));
  const RopeScaling scaling{.rope = *this,
                            .theta = rope_theta.value_or(usual_theta),
                            .width = static_cast<double>(width),
                            .original_length = original_length,
                            .factor = factor.value_or(static_cast<double>(max_positions) / original_length)};
  const auto theta = static_cast<float>(scaling.theta);
  RopeSpec result{.attention_factor = scaling.attention_factor()};
  for (std::int64_t channel = 0; channel < width; channel += 2) {
    const float frequency = 1 / std::pow(theta, static_cast<float>(channel) / static_cast<float>(width));
    result.frequencies.push_back(static_cast<float>(scaling.scaled(frequency, result.frequencies.size())));
  }
  return result;
}

}  // namespace trainctl
