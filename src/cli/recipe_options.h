#pragma once

#include "base/installation.h"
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
    const fs::path shipped = shipped_folder().value_or("");
    if (sources.files.empty() && arguments.empty()) {
      throw Error(ExitCode::bad_recipe, "no recipe is given; name a YAML file, such as ",
                  shipped / "recipes/quickstart.yaml");
    }
    for (const fs::path& file : sources.files) {
      if (file.empty()) throw Error(ExitCode::bad_recipe, "an argument is empty; name a YAML file, or remove it");
      if (!path_exists(file) && path_exists(shipped / file)) {
        throw Error(ExitCode::bad_recipe, file, ": there is no such file; the one that comes with trainctl is ",
                    shipped / file);
      }
    }
    return sources;
  }

 private:
  std::vector<std::string> files_;
};

}  // namespace trainctl::cli
