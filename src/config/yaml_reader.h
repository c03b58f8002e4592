#pragma once

#include <filesystem>
#include <string_view>

#include "config/node.h"
#include "config/problems.h"

namespace trainctl {

/// Parses one YAML document, with aliases and `<<` merges expanded. Lines count from `origin.line`; when that is 0, as
/// for a command-line argument, every value gets `origin` itself. Text that cannot be parsed gives a null and a
/// problem.
Node parse_yaml(std::string_view text, const Origin& origin, Problems& problems);

/// Reads a file in any common encoding. An empty file is an empty mapping.
Node read_yaml_file(const std::filesystem::path& path, Problems& problems);

}  // namespace trainctl
