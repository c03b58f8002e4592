#pragma once

#include "data/annotations/stated_boxes.h"

namespace trainctl {

struct YoloClasses {
  std::vector<std::string> names;  ///< Empty if the data names none.
  std::string source;              ///< Where the names are from, for errors.
  bool has_keypoints = false;      ///< Whether the numbers after a box are a pose, and not more of a polygon.
};

/// Whether its first line is a class and at least four numbers.
bool looks_like_yolo(const fs::path& file);

/// Reads the text file of each image that has one. A polygon or an oriented box gives its bounds.
StatedAnnotations read_yolo(std::vector<StatedImage> images, const YoloClasses& classes);

}  // namespace trainctl
