#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/random.h"
#include "config/codec.h"

namespace trainctl {

class Layer;

enum class Initializer : std::uint8_t {
  kaiming_normal,
  kaiming_uniform,
  xavier_uniform,
  bn_ones,
  bn_uniform,
  linear_log_constant_bias
};

template <>
inline constexpr std::array<std::string_view, 6> enum_names<Initializer> = {
    "kaiming_normal", "kaiming_uniform", "xavier_uniform", "bn_ones", "bn_uniform", "linear_log_constant_bias"};

/// Gives every layer PyTorch's default values. A layer's draws depend on its path alone, so adding a layer leaves the
/// others as they were.
void initialize_layers(Layer& root, RandomKey key);

/// Applies them in order, with the same draws.
void apply_initializers(Layer& root, RandomKey key, std::span<const Initializer> initializers);

}  // namespace trainctl
