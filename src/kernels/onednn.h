#pragma once

#include <cstdint>

#include "core/batch.h"

/// oneDNN primitives, cached by shape. Tensors are float32; images are dense and channels-last.
namespace trainctl::kernels::onednn {

/// False in a build without oneDNN, where the functions below must not be called.
bool is_available();

/// `a` times `b`, plus `bias` if defined, then ReLU if asked. Either matrix may be transposed.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, bool relu);

struct ConvGeometry {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
};

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu);
Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry);
Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry);

}  // namespace trainctl::kernels::onednn
