#include "nn/passes/initializers.h"

#include <cmath>

#include "kernels/random_fill.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

void apply(Initializer initializer, AffineLayer& layer, RandomKey key) {
  const auto uniform_within = [&](double bound) { kernels::fill_uniform(layer.weight, key, -bound, bound); };
  if (initializer == Initializer::kaiming_normal) {
    kernels::fill_normal(layer.weight, key, std::sqrt(2 / layer.fan_in()));
  }
  if (initializer == Initializer::kaiming_uniform) uniform_within(std::sqrt(6 / layer.fan_in()));
  if (initializer == Initializer::xavier_uniform) uniform_within(std::sqrt(6 / (layer.fan_in() + layer.fan_out())));
  if (initializer == Initializer::linear_log_constant_bias && dynamic_cast<Linear*>(&layer) != nullptr &&
      layer.bias.defined()) {
    layer.bias.tensor_data().fill_(-std::log(static_cast<double>(layer.bias.numel())));
  }
}

void apply(Initializer initializer, BatchNorm& layer, RandomKey key) {
  if (initializer == Initializer::bn_ones) layer.state.weight.tensor_data().fill_(1);
  if (initializer == Initializer::bn_uniform) kernels::fill_uniform(layer.state.weight, key, 0, 1);
}

}  // namespace

void initialize_layers(Layer& root, RandomKey key) {
  for (const auto& [path, layer] : all_layers(root)) layer->initialize(key.with(path));
}

void apply_initializers(Layer& root, RandomKey key, std::span<const Initializer> initializers) {
  for (const auto& [path, layer] : all_layers(root)) {
    const RandomKey own = key.with(path);
    for (const Initializer initializer : initializers) {
      if (auto* affine = dynamic_cast<AffineLayer*>(layer)) apply(initializer, *affine, own);
      if (auto* norm = dynamic_cast<BatchNorm*>(layer)) apply(initializer, *norm, own);
    }
  }
}

}  // namespace trainctl
