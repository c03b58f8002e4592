#pragma once

#include <optional>

#include "data/image/image_listing.h"

namespace trainctl {

/// Subfolders such as `train` and `val`, or `Training` and `Testing`, which in turn hold the classes.
struct SplitFolders {
  fs::path training;
  std::optional<fs::path> evaluation;  ///< For validation, or else for testing.
};

std::optional<SplitFolders> find_splits(const fs::path& folder);

/// Throws if the folder holds splits.
void refuse_splits(const fs::path& folder);

/// Throws if the folder's subfolders are something else than classes: splits, or images and their masks.
void require_classes(const fs::path& folder, const std::vector<ClassFolder>& classes);

}  // namespace trainctl
