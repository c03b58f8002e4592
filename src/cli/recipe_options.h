#pragma once

#include "cli/command.h"
#include "train/recipe.h"

namespace trainctl::cli {

/// The part of a command line that names a recipe: files, overrides and variables, and Composer's `-f`.
class RecipeOptions {
 public:
  void declare(Options& options) { options.repeated("-f,--file", files_, "A recipe, as Composer's scripts name it."); }

  RecipeSources sources(const std::vector<std::string>& arguments) const {
    RecipeSources sources = parse_arguments(arguments, process_environment());
    sources.files.insert(sources.files.begin(), files_.begin(), files_.end());
    if (sources.files.empty() && arguments.empty()) {
      throw Error(ExitCode::bad_recipe, "no recipe is given; name a YAML file, such as recipes/quickstart.yaml");
    }
    return sources;
  }

 private:
  std::vector<std::string> files_;
};

}  // namespace trainctl::cli
