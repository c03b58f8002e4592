#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

/// Images times a scale for each channel, such as squeeze-and-excitation's gates. `scales` is
/// [samples, channels, 1, 1], or has one sample for all. The result is channels-last.
Tensor scale_channels(const Tensor& images, const Tensor& scales);
inline Tensor plain_scale_channels(const Tensor& images, const Tensor& scales) { return images.mul(scales); }

}  // namespace trainctl::kernels
