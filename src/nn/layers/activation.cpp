#include "nn/layers/activation.h"

#include "kernels/cpu/pointwise/gates.h"
#include "nn/layers/stateless_layers.h"

namespace trainctl {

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
    case Activation::swish: return layer("silu", "nn.SiLU()", [](const Tensor& x) { return gated(x, Gate::sigmoid); });
    case Activation::tanh: return layer("tanh", "nn.Tanh()", [](const Tensor& x) { return x.tanh(); });
    case Activation::sigmoid: return layer("sigmoid", "nn.Sigmoid()", [](const Tensor& x) { return x.sigmoid(); });
    case Activation::relu: break;
  }
  return std::make_unique<Relu>();
}

LayerPtr glu_layer(Activation activation) {
  const std::shared_ptr<Layer> gate = activation_layer(activation);
  return std::make_unique<Function>("glu", "", [gate](const Tensors& inputs) {
    const std::vector<Tensor> halves = inputs[0].chunk(2, -1);
    return gate->forward({halves[0].contiguous()}, {})[0].mul(halves[1]);
  });
}

}  // namespace trainctl
