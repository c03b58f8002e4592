#pragma once

#include "checkpoint/checkpoint.h"
#include "train/assemble.h"

namespace trainctl {

/// A checkpoint that a command is given, to use its model without training it.
struct StoredRun {
  /// `source` is a file or an address. Throws unless trainctl wrote it.
  explicit StoredRun(const std::string& source);

  /// Its recipe without what acts on the world. A checkpoint may come from a stranger.
  Node harmless_recipe() const;

  /// The model with its trained weights, not yet fused.
  Model model(const Recipe& recipe) const;

  /// Throws if it has none.
  const Tokenizer& tokenizer() const;

  std::string name;
  Checkpoint checkpoint;
};

}  // namespace trainctl
