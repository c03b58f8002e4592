#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/load_settings.h"
#include "train/assembly/assemble.h"

namespace trainctl {

/// A checkpoint that a command is given, to use its model without training it.
struct StoredRun {
  /// `source` is a file that trainctl wrote, a run's folder or an address; or a text model's folder or Hub id.
  explicit StoredRun(const std::string& source);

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

  /// Then `checkpoint` has no weights, and the model is loaded as the recipe says.
  bool is_pretrained;
  std::string name;
  Checkpoint checkpoint;
  Recipe recipe;  ///< The harmless one.

 private:
  StoredRun(const std::string& source, const LoadSettings& resolved);
};

}  // namespace trainctl
