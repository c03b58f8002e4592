#pragma once

#include <optional>

#include "config/codec.h"
#include "core/objective.h"

namespace trainctl {

template <>
inline constexpr std::array<std::string_view, 3> enum_names<ThresholdRule> = {"f1", "balanced_accuracy", "accuracy"};

/// The probability above which the positive one of two classes is predicted, or the rule that chooses it.
struct DecisionThreshold {
  std::optional<double> value;
  std::optional<ThresholdRule> rule;

  explicit operator bool() const { return value || rule; }
};

template <>
struct Codec<DecisionThreshold> {
  static ValueType type() { return {.scalar = ValueType::Scalar::any, .is_optional = true}; }
  static DecisionThreshold read(const Node& node);
  static Node write(const DecisionThreshold& threshold);
};

}  // namespace trainctl
