#pragma once

#include <memory>

#include "config/codec.h"

namespace trainctl {

class Layer;

/// Under Hugging Face's names. `gelu_new` and `gelu_pytorch_tanh` are GELU's tanh form, and `swish` is `silu`.
enum class Activation : std::uint8_t { gelu, gelu_new, gelu_pytorch_tanh, relu, silu, swish, tanh, sigmoid };
template <>
inline constexpr std::array<std::string_view, 8> enum_names<Activation> = {
    "gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish", "tanh", "sigmoid"};

std::unique_ptr<Layer> activation_layer(Activation activation);

/// A gated linear unit: the activation of one input times the other. A lone input is halved along its last dimension.
std::unique_ptr<Layer> glu_layer(Activation activation);

}  // namespace trainctl
