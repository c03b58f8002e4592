#pragma once

#include <optional>
#include <vector>

#include "config/fields.h"

namespace trainctl {

/// The key is `default` for none. It is a word that C++ has taken.
enum class RopeType : std::uint8_t { unscaled, linear, llama3 };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<RopeType> = {"default", "linear", "llama3"};

struct RopeSettings final : Hparams {
  std::optional<RopeType> rope_type;
  std::optional<RopeType> type;
  std::optional<double> rope_theta;
  std::optional<double> factor;
  std::optional<double> low_freq_factor;
  std::optional<double> high_freq_factor;
  std::optional<std::int64_t> original_max_position_embeddings;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  /// The angle that each pair of a head's channels advances by from one position to the next.
  std::vector<float> frequencies(std::int64_t head_width, double usual_theta) const;
  RopeType method() const { return rope_type.value_or(type.value_or(RopeType::unscaled)); }
};

}  // namespace trainctl
