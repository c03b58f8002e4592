#include "nn/layers/norm_activation_layer.h"

#include <array>

#include "kernels/cpu/norm/batch_norm.h"

namespace trainctl {

std::string NormActivationLayer::kind() const {
  constexpr std::array names = {"identity", "relu", "relu6", "silu", "hardswish"};
  return names.at(static_cast<std::size_t>(activation));
}

std::string NormActivationLayer::python() const {
  constexpr std::array modules = {"nn.Identity()", "nn.ReLU()", "nn.ReLU6()", "nn.SiLU()", "nn.Hardswish()"};
  return modules.at(static_cast<std::size_t>(activation));
}

Tensors NormActivationLayer::forward(const Tensors& inputs, const Context& /*context*/) {
  return {kernels::activated(inputs[0], activation)};
}

}  // namespace trainctl
