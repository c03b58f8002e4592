#pragma once

#include "data/annotations/box_annotations.h"
#include "data/annotations/yolo_config.h"

namespace trainctl {

/// One set of annotations that a folder holds. Its paths are absolute, and its format is set.
struct BoxSplit {
  SplitRole role = SplitRole::none;
  BoxSource source;
};

/// Those in `folder` and a few levels below it, in all formats. `root` is the data set's folder.
std::vector<BoxSplit> find_box_splits(const fs::path& folder, const fs::path& root);

/// Those in the folder that is named for the annotations of `images`.
std::vector<BoxSplit> find_splits_of_images(const fs::path& images, const fs::path& root);

/// Those that a data.yaml names, and that exist.
std::vector<BoxSplit> find_config_splits(const YoloConfig& config);

/// Those of the data.yaml in `root`, and those in other formats. Without one, all that `find_box_splits` gives.
std::vector<BoxSplit> find_data_set_splits(const fs::path& root);

fs::path common_folder(fs::path a, const fs::path& b);

}  // namespace trainctl
