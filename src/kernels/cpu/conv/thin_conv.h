#pragma once

#include "kernels/cpu/onednn.h"

/// Convolutions of images with a few channels, such as a network's first. The images are contiguous or
/// channels-last, and get no gradient.
namespace trainctl::kernels::thin_conv {

inline constexpr std::int64_t most_channels = 4;

/// `weight` is contiguous float32, and the output has the type of the images.
Tensor forward(const Tensor& images, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
               bool relu);

/// The gradients of the weight and the bias. `relu_output` is undefined if there was no ReLU.
Tensors backward(const Tensor& grad, const Tensor& relu_output, const Tensor& images, const Tensor& weight,
                 onednn::ConvGeometry geometry);

}  // namespace trainctl::kernels::thin_conv
