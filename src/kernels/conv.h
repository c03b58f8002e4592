#pragma once

#include "kernels/cpu/onednn.h"

namespace trainctl::kernels {

using onednn::ConvGeometry;

/// A 2-D convolution, plus `bias` if defined, then ReLU if asked. The result is channels-last.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu);
Tensor plain_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu);

/// LibTorch's own, on channels-last memory.
Tensor library_conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry,
                      std::int64_t dilation = 1, std::int64_t groups = 1);

}  // namespace trainctl::kernels
