#pragma once

#include <cstdint>
#include <optional>

#include "core/batch.h"

namespace trainctl::kernels {

enum class MatmulLibrary : std::uint8_t { own, libtorch, onednn };

/// `input` times `weight` transposed, plus `bias` if defined, then ReLU if asked. Without `library`, the sizes and the
/// processor's maker choose one. They are not timed, because then two runs on one machine could round differently.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu,
              std::optional<MatmulLibrary> library = std::nullopt);
Tensor plain_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu);

}  // namespace trainctl::kernels
