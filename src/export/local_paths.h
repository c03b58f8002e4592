#pragma once

#include "base/assets.h"

namespace trainctl {

/// Cuts each absolute path in an export's recipe and configs down to its last part. An export is made to be passed on,
/// and a path tells of its maker's name and folders.
void hide_local_paths(Assets& files);

}  // namespace trainctl
