#pragma once

#include "nn/graph.h"

namespace trainctl {

/// What is kept of the frozen layers' outputs.
struct PrefixReuse {
  /// Otherwise only in evaluation, since augmented images never come again.
  bool in_training = false;
  /// Beyond it, samples are computed each time, with the same bits.
  double most_bytes = 0;
};

/// If the first steps of an image model are frozen, draw nothing at random, and hold most of its parameters, this makes
/// them run once for each sample. Their weights must not change afterwards. Returns whether it did.
bool reuse_frozen_prefix(Layer& root, PrefixReuse reuse);

}  // namespace trainctl
