#pragma once

#include "core/batch.h"
#include "kernels/cpu/onednn.h"

namespace trainctl::kernels::winograd {

// 3 by 3 convolutions of stride 1, with the arguments of oneDNN's.

/// Whether these can do the convolution, and faster than oneDNN does.
bool suits(const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry);

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
                    bool relu);
Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                           onednn::ConvGeometry geometry);
Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                            onednn::ConvGeometry geometry);

}  // namespace trainctl::kernels::winograd
