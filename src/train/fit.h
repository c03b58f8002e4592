#pragma once

#include <optional>
#include <string>
#include <vector>

#include "recipe/recipe.h"
#include "train/result.h"

namespace trainctl {

struct FitOptions {
  /// Evaluate, save and exit as if interrupted once the run gets this far.
  std::optional<Time> pause_at;
  bool profiles = false;
  /// The command's words, for saying how to continue.
  std::vector<std::string> command;
};

Result fit(const Recipe& recipe, const FitOptions& options);

}  // namespace trainctl
