#pragma once

#include "data/annotations/stated_boxes.h"

namespace trainctl {

bool looks_like_voc(const fs::path& file);

/// Reads the Pascal VOC file of each image. Whole numbers count pixels from 1 and include both ends, as VOC's own do.
/// A box that is written with decimals has pixel edges, as CVAT's are.
StatedAnnotations read_voc(std::vector<StatedImage> images, const std::vector<std::string>& class_names);

}  // namespace trainctl
