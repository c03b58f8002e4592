#pragma once

#include <string>

#include "base/files.h"

namespace trainctl {

/// A run's plots.json as the page takes it: a JSON array with an object for each plot. Throws if the file is damaged.
std::string plot_views(const fs::path& file);

}  // namespace trainctl
