#pragma once

#include "base/installation.h"
#include "cli/command.h"
#include "recipe/recipe.h"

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
    refuse_split_override(sources.files);
    return sources;
  }

 private:
  static void refuse_split_override(const std::vector<fs::path>& files) {
    for (std::size_t i = 1; i + 1 < files.size(); ++i) {
      const bool is_key_like =
          !files[i].has_parent_path() && files[i].extension() != ".yaml" && files[i].extension() != ".yml";
      if (is_key_like && !path_exists(files[i]) && !path_exists(files[i + 1])) {
        throw Error(ExitCode::bad_recipe, files[i], ": there is no such file; to set a key, write ",
                    shell_word(cat(files[i], '=', files[i + 1])));
      }
    }
  }

  std::vector<std::string> files_;
};

}  // namespace trainctl::cli
