#pragma once

#include "config/fields.h"

namespace trainctl {

enum class Loss : std::uint8_t { cross_entropy, binary_cross_entropy, mse, mae, huber };
template <>
inline constexpr std::array<std::string_view, 5> enum_names<Loss> = {"cross_entropy", "binary_cross_entropy", "mse",
                                                                     "mae", "huber"};

/// Null, `balanced`, a list in the order of the classes, or a mapping from class names.
struct ClassWeights {
  Node written;
};

template <>
struct Codec<ClassWeights> {
  static ValueType type() { return {.scalar = ValueType::Scalar::any, .is_optional = true}; }
  static ClassWeights read(const Node& node);
  static Node write(const ClassWeights& weights) { return weights.written; }
};

/// The keys that choose a loss. Models have them too, for recipes that name no objective.
struct LossSettings {
  std::optional<Loss> loss;
  ClassWeights class_weights;

  void describe(Fields& f);
  bool has_class_weights() const { return !class_weights.written.is_none(); }
  bool is_default() const { return !loss && !has_class_weights(); }
  /// The keys of both. Throws BadKey for one that both set.
  LossSettings with(const LossSettings& other) const;
};

}  // namespace trainctl
