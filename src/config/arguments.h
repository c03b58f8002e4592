#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "config/node.h"

namespace trainctl {

struct Override {
  enum class Action : std::uint8_t { set, append, remove };

  std::string key;
  std::vector<std::string> words;  ///< None for a bare flag; several for `--betas 0.9 0.95`.
  Action action = Action::set;
  bool is_variable = false;
  bool may_be_bare = false;  ///< Written as `--key`, without `=`.
  Origin origin;

  /// From `key=value`, `key+=value` or `key-=value`.
  static Override parse(std::string_view assignment);
};

/// Where a recipe's values come from, from the lowest precedence to the highest.
struct RecipeSources {
  std::vector<std::filesystem::path> files;
  std::vector<Override> overrides;
  std::map<std::string, std::string> variables;  ///< The rest of the environment.
};

/// Tells recipes from overrides, and adds the `TRAINCTL_*` entries of `environment` (`NAME=VALUE`).
RecipeSources parse_arguments(std::span<const std::string> arguments, std::span<const std::string> environment);

/// This process's variables, as `NAME=VALUE`.
std::vector<std::string> process_environment();

}  // namespace trainctl
