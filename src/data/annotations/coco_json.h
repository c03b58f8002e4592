#pragma once

#include "data/annotations/stated_boxes.h"

namespace trainctl {

/// By a few samples of its bytes.
bool looks_like_coco(const fs::path& file);

/// Its images' files are left as they are written.
StatedAnnotations read_coco(const fs::path& file, const std::vector<std::string>& class_names);

}  // namespace trainctl
