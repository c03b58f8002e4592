#pragma once

#include "draft/draft.h"

namespace trainctl {

/// Gives a draft that knows its samples a pretrained image model and its training, and the folder its sizes. That is
/// the best model which is done in good time on this machine. `shorter_side` is that of a typical photo.
void draft_photo_fine_tuning(Draft& draft, ImageFolder& folder, std::int64_t shorter_side);

}  // namespace trainctl
