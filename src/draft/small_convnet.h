#pragma once

#include "draft/draft.h"

namespace trainctl {

/// Fills in the model and its training from scratch, for images whose shorter side has this many pixels. The draft has
/// its samples and its target.
void draft_small_convnet(Draft& draft, std::int64_t side);

}  // namespace trainctl
