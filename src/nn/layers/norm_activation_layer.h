#pragma once

#include "core/layer.h"
#include "kernels/cpu/norm/norm_activation.h"

namespace trainctl {

/// An activation that fusion can fold into a batch norm before it.
struct NormActivationLayer final : Layer {
  explicit NormActivationLayer(kernels::NormActivation given) : activation(given) {}

  std::string kind() const override;
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

  kernels::NormActivation activation;
};

}  // namespace trainctl
