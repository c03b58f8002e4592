#pragma once

#include <optional>
#include <string>

#include "train/recipe.h"
#include "train/result.h"

/// What the command line can ask of the trainer. Failures before any work is done are thrown.
namespace trainctl {

struct FitOptions {
  /// Evaluate, save and exit as if interrupted once the run gets this far.
  std::optional<Time> pause_at;
  /// The command's words, for saying how to continue.
  std::vector<std::string> command;
};

Result fit(const Recipe& recipe, const FitOptions& options);

/// Builds everything, runs one batch and prints the model. It leaves no files.
Result dry_run(const Recipe& recipe);

/// Evaluates a checkpoint under its own recipe with `sources` laid over it.
Result evaluate_checkpoint(const std::string& checkpoint, const RecipeSources& sources);

}  // namespace trainctl
