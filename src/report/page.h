#pragma once

#include <string>

#include "base/files.h"

namespace trainctl {

/// One HTML page, with all that it needs, on the runs in `folder`. Throws if there are none.
std::string report_page(const fs::path& folder);

}  // namespace trainctl
