#pragma once

#include <string>

#include "config/fields.h"

namespace trainctl {

/// A JSON Schema (draft 7) for editors. It requires no key, because a file may be a fragment or inherit the rest.
std::string json_schema(const Kind& root);

}  // namespace trainctl
