#pragma once

#include <cstdint>

namespace trainctl::kernels {

/// The activations that a batch norm can apply in its own passes.
enum class NormActivation : std::uint8_t { none, relu, relu6, silu, hardswish };

}  // namespace trainctl::kernels
