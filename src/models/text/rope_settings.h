#pragma once

#include <optional>
#include <vector>

#include "config/fields.h"
#include "models/text/architecture.h"

namespace trainctl {

/// The key is `default` for none. It is a word that C++ has taken. `su` is the first name of `longrope`.
enum class RopeType : std::uint8_t { unscaled, linear, llama3, yarn, longrope, su };
template <>
inline constexpr std::array<std::string_view, 6> enum_names<RopeType> = {"default", "linear",   "llama3",
                                                                         "yarn",    "longrope", "su"};

struct RopeSettings final : Hparams {
  std::optional<RopeType> rope_type;
  std::optional<RopeType> type;
  std::optional<double> rope_theta;
  std::optional<double> factor;
  std::optional<double> low_freq_factor;
  std::optional<double> high_freq_factor;
  std::optional<std::int64_t> original_max_position_embeddings;
  std::optional<double> attention_factor;
  std::optional<double> beta_fast;
  std::optional<double> beta_slow;
  std::optional<double> mscale;
  std::optional<double> mscale_all_dim;
  std::optional<bool> truncate;
  std::optional<std::vector<double>> short_factor;
  std::optional<std::vector<double>> long_factor;
  std::optional<double> partial_rotary_factor;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  RopeType method() const;
  /// How many of a head's channels are rotated.
  std::int64_t rotary_width(std::int64_t head_width) const;
  /// The most tokens that `spec` holds for. Beyond its original length longrope changes the frequencies of a whole
  /// text, so that a token's result would depend on those that follow it.
  std::int64_t longest_text(std::int64_t max_positions) const;
  /// `usual_theta` and `max_positions` are the config's own.
  RopeSpec spec(std::int64_t head_width, double usual_theta, std::int64_t max_positions) const;
};

/// How `transformers` 5 writes the RoPE of a model whose sliding blocks have one of their own.
struct RopeByLayerType final : Hparams {
  Section<RopeSettings> full_attention;
  Section<RopeSettings> sliding_attention;

  void describe(Fields& f) override {
    f("full_attention", full_attention, "RoPE in the blocks that see the whole text.");
    f("sliding_attention", sliding_attention, "RoPE in the others.");
  }
};

}  // namespace trainctl
