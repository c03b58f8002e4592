#pragma once

#include <optional>
#include <string>

#include "data/feed.h"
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

struct PredictOptions {
  FeedSettings input;
  std::optional<std::int64_t> batch_size;
  bool as_json_lines = false;
  bool with_probabilities = false;
};

/// Writes a line for each sample of `input`, as it goes.
void predict(const std::string& checkpoint, const fs::path& input, const PredictOptions& options, ByteSink& output);

/// Writes the weights as Python names them, and what is needed to use them.
void export_weights(const std::string& checkpoint, const fs::path& folder, bool may_overwrite);

}  // namespace trainctl
