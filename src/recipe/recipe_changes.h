#pragma once

#include <string>
#include <vector>

#include "recipe/recipe.h"

namespace trainctl {

struct RecipeChange {
  std::string path;
  std::string before;
  std::string after;
};

/// The keys that differ, less those that only say where the run is and how it was started.
std::vector<RecipeChange> changes_between(const Recipe& saved, const Recipe& now);

/// Throws for changes that would make the rest of the run another run. Prints the others.
void accept_changes(const std::vector<RecipeChange>& changes, const Recipe& now);

}  // namespace trainctl
