#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "base/files.h"

namespace trainctl {

// What people call the folders of a data set.

using Words = std::initializer_list<std::string_view>;

inline constexpr Words training_words = {"train", "training", "trainset"};
inline constexpr Words validation_words = {"val", "valid", "validation", "valset", "dev"};
inline constexpr Words test_words = {"test", "testing", "testset", "eval", "evaluation"};
inline constexpr Words image_words = {"image", "images", "img",    "imgs",   "jpegimages",
                                      "input", "inputs", "frames", "leftimg"};
inline constexpr Words mask_words = {
    "mask",   "masks",       "label",  "labels",       "annotation",    "annotations",
    "gt",     "groundtruth", "truth",  "segmentation", "segmentations", "segmentationclass",
    "gtfine", "trimaps",     "targets"};

/// Whether one of the words of its name, as in `seg_train` or `Test Set`, is among these.
bool is_named_with(const fs::path& folder, Words words);

/// Of those with one of the words, that with the shortest name: `train` before `train_extra`.
std::optional<fs::path> find_named(const std::vector<fs::path>& folders, Words words);

}  // namespace trainctl
