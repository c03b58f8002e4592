#pragma once

#include "checkpoint/checkpoint.h"
#include "train/assembly/assemble.h"

namespace trainctl {

/// A checkpoint that a command is given, to use its model without training it.
struct StoredRun {
  /// `source` is a file, a run's folder or an address. Throws unless trainctl wrote it.
  explicit StoredRun(const std::string& source);
  explicit StoredRun(const LoadSettings& source);

  /// Its recipe without what acts on the world. A checkpoint may come from a stranger.
  Node harmless_recipe() const;

  enum class Weights : std::uint8_t {
    trained,
    evaluated,  ///< As the run evaluated them: `ema`'s average, if there is one.
    averaged,   ///< That of `ema` or `swa`. It throws if there is none.
  };

  /// The model, not yet fused.
  Model model(Weights weights = Weights::evaluated) const { return model_under(recipe, weights); }
  /// The same under a recipe that the command line has changed.
  Model model_under(const Recipe& changed, Weights weights = Weights::evaluated) const;

  /// The algorithm whose average `weights` stands for; empty for none.
  std::string averaging_algorithm(const Recipe& changed, Weights weights) const;

  /// Throws if it has none.
  const Tokenizer& tokenizer() const;

  std::string name;
  Checkpoint checkpoint;
  Recipe recipe;  ///< The harmless one.
};

}  // namespace trainctl
