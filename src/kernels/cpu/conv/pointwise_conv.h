#pragma once

#include "kernels/cpu/onednn.h"

/// 1 by 1 convolutions without a stride or padding, as matmuls with a row for each pixel. All tensors are float32.
/// Images are channels-last, and `weight` is contiguous.
namespace trainctl::kernels::pointwise_conv {

Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry, bool relu);

/// The gradients of the input and the weight, where asked for.
Tensors backward(const Tensor& grad, const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry,
                 bool to_input, bool to_weight);

}  // namespace trainctl::kernels::pointwise_conv
