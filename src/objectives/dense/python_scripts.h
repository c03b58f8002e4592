#pragma once

#include <string_view>

#include "base/assets.h"
#include "core/detector_layout.h"

namespace trainctl {

// An export's predict.py, which does in PyTorch what `predict` does around the network.

std::string segmentation_script();
/// With detector.json, which it reads.
Assets detection_script(const DetectorLayout& layout, double threshold);

/// Both start with this, which tells them from a user's own predict.py.
inline constexpr std::string_view dense_script_mark = R"("""From an image's file to the result of `trainctl predict`.)";

}  // namespace trainctl
