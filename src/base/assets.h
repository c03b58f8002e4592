#pragma once

#include <map>
#include <string>

namespace trainctl {

/// The contents of files, by name, that a checkpoint carries so that it needs no other.
using Assets = std::map<std::string, std::string>;

/// A model's description for the library that it comes from.
inline constexpr const char* config_file = "config.json";
/// How a language model is meant to generate.
inline constexpr const char* generation_config_file = "generation_config.json";

}  // namespace trainctl
