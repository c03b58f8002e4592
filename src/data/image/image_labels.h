#pragma once

#include "base/files.h"
#include "data/image/image_files.h"
#include "data/image/image_folder.h"

namespace trainctl {

/// Images whose targets a table gives.
struct ImageLabels {
  std::vector<ImageFiles::Sample> samples;  ///< Each has its row for a label.
  DatasetPtr table;
};

/// `root` holds the images. Unless `fits_target`, the targets are read as the trained model has them.
ImageLabels read_image_labels(const ImageFolder& settings, const fs::path& root, const Opening& opening,
                              bool fits_target);

}  // namespace trainctl
