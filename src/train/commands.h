#pragma once

#include <optional>
#include <string>

#include "data/feed.h"
#include "train/device_request.h"
#include "train/recipe.h"
#include "train/result.h"
#include "train/token_sampling.h"

/// What the command line can ask of the trainer. Failures before any work is done are thrown.
namespace trainctl {

struct FitOptions {
  /// Evaluate, save and exit as if interrupted once the run gets this far.
  std::optional<Time> pause_at;
  bool profiles = false;
  /// The command's words, for saying how to continue.
  std::vector<std::string> command;
};

Result fit(const Recipe& recipe, const FitOptions& options);

/// Builds everything, runs one batch and prints the model. It leaves no files.
Result dry_run(const Recipe& recipe);

/// Evaluates a checkpoint under its own recipe with `sources` laid over it. One of their files may be data to score.
Result evaluate_checkpoint(const std::string& checkpoint, RecipeSources sources);

struct PredictOptions {
  FeedSettings input;
  std::optional<DeviceRequest> device;
  std::optional<std::int64_t> batch_size;
  bool as_json_lines = false;
  bool with_probabilities = false;
};

/// Writes a line for each sample of `input`, as it goes.
void predict(const std::string& checkpoint, const fs::path& input, const PredictOptions& options, ByteSink& output);

struct GenerateOptions {
  std::string prompt;
  std::optional<DeviceRequest> device;
  std::int64_t max_new_tokens = 0;
  SamplingSettings sampling;
  std::optional<std::int64_t> seed;
  std::vector<std::string> stops;
  bool hides_prompt = false;
};

/// Writes the prompt and its continuation, token by token.
void generate(const std::string& checkpoint, const GenerateOptions& options, ByteSink& output);

struct ExportOptions {
  bool may_overwrite = false;
  bool is_adapter = false;
  bool is_averaged = false;
  bool is_unaveraged = false;
};

/// Writes the weights as Python names them, and what is needed to use them.
void export_weights(const std::string& checkpoint, const fs::path& folder, const ExportOptions& options);

}  // namespace trainctl
