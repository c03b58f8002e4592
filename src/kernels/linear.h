#pragma once

#include <cstdint>

#include "core/batch.h"

namespace trainctl::kernels {

enum class MatmulLibrary : std::uint8_t { libtorch, onednn };

/// LibTorch's MKL on Intel's processors, oneDNN on others. It is not timed at start-up, because then two runs on one
/// machine could round differently.
MatmulLibrary matmul_library();

/// `input` times `weight` transposed, plus `bias` if defined, then ReLU if asked.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu,
              MatmulLibrary library = matmul_library());
Tensor plain_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu);

}  // namespace trainctl::kernels
