#pragma once

#include "data/annotations/stated_boxes.h"

namespace trainctl {

/// Where VOC's or YOLO's files lie, one for each image.
struct PairedFolders {
  fs::path annotations;
  fs::path images;
  std::optional<fs::path> list;
};

/// The images to take, each with its annotation file, matched by name. One that counts as a background has none.
std::vector<StatedImage> pair_files(const PairedFolders& folders, BoxFormat format,
                                    std::optional<Unlabelled> unlabelled);

/// The folder of images that goes with a folder of annotations, in the data set at `root`.
std::optional<fs::path> find_paired_images(const fs::path& annotations, const fs::path& root);

}  // namespace trainctl
