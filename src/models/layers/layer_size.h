#pragma once

#include "config/codec.h"

namespace trainctl {

/// A whole number, or a multiple or fraction of one that is known when the network is built: `64`, `2*width`,
/// `input/4`.
struct LayerSize {
  std::int64_t factor = 1;
  std::string name;  ///< width, depth, input or outputs; empty for a plain number.
  std::int64_t divisor = 1;
};

template <>
struct Codec<LayerSize> {
  static ValueType type() { return {.scalar = ValueType::Scalar::text}; }
  static LayerSize read(const Node& node);
  static Node write(const LayerSize& size);
};

}  // namespace trainctl
