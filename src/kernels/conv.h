#pragma once

#include "kernels/cpu/onednn.h"

namespace trainctl::kernels {

using onednn::ConvGeometry;

/// A 2-D convolution, plus `bias` if defined, then ReLU if asked. The result is channels-last.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu);
Tensor plain_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu);

}  // namespace trainctl::kernels
