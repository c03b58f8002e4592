#pragma once

#include "data/annotations/stated_boxes.h"

namespace trainctl {

/// The folder near a COCO file, or in the data set at `root`, that holds the images which it names. Throws BadKey.
fs::path find_coco_images(const std::vector<StatedImage>& images, const fs::path& file, const fs::path& root);

/// Turns each file's name into its path in `folder`. Folders that the name has from another machine are dropped.
void locate_coco_images(std::vector<StatedImage>& images, const fs::path& folder);

}  // namespace trainctl
