#pragma once

#include "kernels/cpu/onednn.h"

/// Convolutions in which each channel has one filter of its own. Images are channels-last, and `weight` is contiguous
/// float32.
namespace trainctl::kernels::depthwise {

Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry, bool relu);

/// The gradients of the input and the weight, where asked for. `input` is overwritten if nothing else holds it.
Tensors backward(const Tensor& grad, const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry,
                 bool to_input, bool to_weight);

}  // namespace trainctl::kernels::depthwise
