#pragma once

#include <cstdint>
#include <optional>

#include "kernels/autograd.h"

namespace trainctl::kernels {

enum class MatmulLibrary : std::uint8_t { own, libtorch };

/// `input` times `weight` transposed, plus `bias` if defined, then ReLU if asked. Without `library`, the sizes and the
/// processor's maker choose one for float32. They are not timed, because then two runs on one machine could round
/// differently.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu,
              std::optional<MatmulLibrary> library = std::nullopt);
Tensor plain_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu);

/// For the backward pass of a layer with so many `outputs`. `prepared` is `input` as the product takes it.
Recompute kept_input(const Tensor& input, const Tensor& prepared, std::int64_t outputs);

}  // namespace trainctl::kernels
