#pragma once

#include <string>

#include "config/node.h"

namespace trainctl {

/// A mapping as block YAML that reads the same here and in PyYAML. Origins, if asked for, are comments.
std::string to_yaml(const Node& mapping, bool with_origins = false);

/// Any value on one line.
std::string to_flow_yaml(const Node& node);

}  // namespace trainctl
