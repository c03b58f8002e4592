#pragma once

#include "config/codec.h"
#include "data/dense/mask_survey.h"

namespace trainctl {

/// Null, a list of names, or a mapping from each name to its values.
struct WrittenClasses : Node {};

template <>
struct Codec<WrittenClasses> {
  static ValueType type() { return {.scalar = ValueType::Scalar::any, .is_optional = true}; }
  static WrittenClasses read(const Node& node);
  static Node write(const WrittenClasses& classes) { return classes; }
};

/// The keys that say what a mask's values mean.
struct MaskKeys {
  WrittenClasses classes;
  std::optional<std::vector<std::string>> ignore;
  std::optional<std::int64_t> threshold;
};

struct MaskClasses {
  MaskValues values;
  std::vector<std::string> names;
};

/// Throws BadKey, with the key that settles it, where the values could mean something else than classes.
MaskClasses fit_mask_classes(const std::vector<MaskSummary>& masks, const MaskKeys& keys);

/// Whether nearly all pixels are black or white, and the others are the many greys of blurred edges.
bool are_blurred_black_and_white(const std::vector<MaskSummary>& masks);

}  // namespace trainctl
