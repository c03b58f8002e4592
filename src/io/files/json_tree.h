#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "config/node.h"

namespace trainctl {

/// JSON with Python's bare NaN and Infinity in quotes. Empty if it is nested too deep.
std::string standard_json(std::string_view text);

/// A small JSON file that holds an object, with its keys sorted. `place` is for errors, which count as bad data.
Node parse_json_object(std::string_view text, const std::string& place);
Node read_json_object(const std::filesystem::path& path, const std::string& place);

/// Indented, and with a newline at the end.
std::string to_json(const Node& tree);

}  // namespace trainctl
