#pragma once

#include "kernels/cpu/onednn.h"

namespace trainctl::kernels::wide_winograd {

// 3 by 3 convolutions of many channels, with a padding of 1 and a stride of 1 or 2. The arguments are oneDNN's.

/// Whether these can do the convolution, and faster than the others do.
bool suits(const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry);

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
                    bool relu);
Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                           onednn::ConvGeometry geometry);
Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                            onednn::ConvGeometry geometry);

}  // namespace trainctl::kernels::wide_winograd
