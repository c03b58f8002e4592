#pragma once

#include <filesystem>

#include "config/fields.h"
#include "config/problems.h"

namespace trainctl {

/// A recipe file in canonical form, laid over everything that it inherits.
Node load_with_inherited(const std::filesystem::path& path, const Kind& root, Problems& problems);

}  // namespace trainctl
