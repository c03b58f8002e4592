#pragma once

#include <string>

#include "base/files.h"

namespace trainctl {

struct PageOptions {
  bool reloads = false;
  bool has_samples = false;  ///< Of the first run. They are the user's data.
};

/// One HTML page, with all that it needs, on the runs in `folder`. Throws if there are none.
std::string report_page(const fs::path& folder, PageOptions options = {});

}  // namespace trainctl
