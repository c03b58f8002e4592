#pragma once

#include <filesystem>

#include "base/assets.h"
#include "core/detector_layout.h"

namespace trainctl {

// An export's predict.py, which does in PyTorch what `predict` does around the network.

std::string segmentation_script();
/// With detector.json, which it reads.
Assets detection_script(const DetectorLayout& layout, double threshold);

/// Whether the file is such a script, and not a user's own of that name.
bool is_dense_script(const std::filesystem::path& file);

}  // namespace trainctl
