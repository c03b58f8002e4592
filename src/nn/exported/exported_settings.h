#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "config/codec.h"

namespace trainctl {

enum class FirstOutput : std::uint8_t { logits, probabilities, features };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<FirstOutput> = {"logits", "probabilities", "features"};

enum class ReturnedLoss : std::uint8_t { whole, added, ignored };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<ReturnedLoss> = {"whole", "added", "ignored"};

/// What is refused unless the recipe says that it is meant.
enum class Hazard : std::uint8_t {
  unused_outputs,
  targets_in_output,
  shifted_targets,
  unmasked_padding,
  batch_size_limits,
  later_tokens,
  other_problem_type,
  other_preprocessing
};
template <>
inline constexpr std::array<std::string_view, 8> enum_names<Hazard> = {
    "unused_outputs",    "targets_in_output", "shifted_targets",    "unmasked_padding",
    "batch_size_limits", "later_tokens",      "other_problem_type", "other_preprocessing"};

/// What a recipe says of an exported model, where the graph leaves it open.
struct ExportedSettings {
  std::optional<FirstOutput> first_output;
  std::optional<ReturnedLoss> returned_loss;
  std::vector<Hazard> accept;

  bool accepts(Hazard hazard) const { return std::ranges::count(accept, hazard) > 0; }
};

}  // namespace trainctl
