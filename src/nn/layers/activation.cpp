#include "nn/layers/activation.h"

#include <optional>

#include "kernels/cpu/pointwise/gates.h"
#include "nn/layers/norm_activation_layer.h"
#include "nn/layers/stateless_layers.h"

namespace trainctl {
namespace {

/// Nothing for an activation that is not x times a gate of x.
std::optional<kernels::Gate> gate_of(Activation activation) {
  switch (activation) {
    case Activation::gelu: return kernels::Gate::normal;
    case Activation::gelu_new:
    case Activation::gelu_pytorch_tanh: return kernels::Gate::normal_by_tanh;
    case Activation::silu:
    case Activation::swish: return kernels::Gate::sigmoid;
    case Activation::relu:
    case Activation::tanh:
    case Activation::sigmoid: break;
  }
  return std::nullopt;
}

}  // namespace

LayerPtr activation_layer(Activation activation) {
  const auto layer = [](const char* kind, const char* python, Tensor (*apply)(const Tensor&)) {
    return std::make_unique<Function>(kind, python, [apply](const Tensors& inputs) { return apply(inputs[0]); });
  };
  using kernels::Gate;
  switch (activation) {
    case Activation::gelu: return layer("gelu", "nn.GELU()", [](const Tensor& x) { return gated(x, Gate::normal); });
    case Activation::gelu_new:
    case Activation::gelu_pytorch_tanh:
      return layer("gelu", R"(nn.GELU("tanh"))", [](const Tensor& x) { return gated(x, Gate::normal_by_tanh); });
    case Activation::silu:
    case Activation::swish: return std::make_unique<NormActivationLayer>(kernels::NormActivation::silu);
    case Activation::tanh: return layer("tanh", "nn.Tanh()", [](const Tensor& x) { return x.tanh(); });
    case Activation::sigmoid: return layer("sigmoid", "nn.Sigmoid()", [](const Tensor& x) { return x.sigmoid(); });
    case Activation::relu: break;
  }
  return std::make_unique<Relu>();
}

LayerPtr glu_layer(Activation activation) {
  if (const std::optional<kernels::Gate> gate = gate_of(activation)) {
    return std::make_unique<Function>("glu", "", [gate = *gate](const Tensors& inputs) { return glu(inputs, gate); });
  }
  const std::shared_ptr<Layer> layer = activation_layer(activation);
  return std::make_unique<Function>("glu", "", [layer](const Tensors& inputs) {
    const Tensors operands = kernels::glu_operands(inputs);
    return layer->forward({operands[0]}, {})[0].mul(operands[1]);
  });
}

}  // namespace trainctl
