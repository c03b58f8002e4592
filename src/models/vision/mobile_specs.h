#pragma once

#include "models/vision/mobile_network.h"

namespace trainctl {

/// Factors on the channels and on the blocks of each stage.
struct CompoundScale {
  double width = 1;
  double depth = 1;
};

MobileSpec efficientnet_spec(CompoundScale scale);
MobileSpec efficientnet_lite_spec(CompoundScale scale);
/// EfficientNetV2-B0 to B3.
MobileSpec efficientnet_v2_base_spec(CompoundScale scale);
/// `size` is s, m, l or xl.
MobileSpec efficientnet_v2_spec(const std::string& size);

MobileSpec mobilenet_v3_small_spec(CompoundScale scale);
MobileSpec mobilenet_v3_large_spec(CompoundScale scale);
/// MobileNetV3 without hard swish, squeeze-and-excitation and kernels of 5 by 5.
MobileSpec minimal_variant(MobileSpec spec);

}  // namespace trainctl
