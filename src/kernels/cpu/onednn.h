#pragma once

#include <cstdint>

#include "core/batch.h"

/// oneDNN primitives, cached by shape. Images are dense and channels-last. A convolution computes in the type of
/// its images; its weights, their gradient and any bias are float32.
namespace trainctl::kernels::onednn {

/// What the processor has for bfloat16. With neither, the functions below take only float32.
enum class BfloatUnit : std::uint8_t { none, vectors, tiles };
BfloatUnit bfloat_unit();

/// `a` times `b`, plus `bias` if defined, then ReLU if asked. Either matrix may be transposed. The two have
/// one type, and the result has `type`.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, bool relu, at::ScalarType type);

struct ConvGeometry {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;

  /// How many pixels a window spans.
  std::int64_t reach(std::int64_t kernel) const { return ((kernel - 1) * dilation) + 1; }
  std::int64_t output_length(std::int64_t length, std::int64_t kernel) const {
    return ((length + (2 * padding) - reach(kernel)) / stride) + 1;
  }
};

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu);
Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry);
Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry);

}  // namespace trainctl::kernels::onednn
