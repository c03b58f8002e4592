#pragma once

#include "core/layer.h"

namespace trainctl {

struct Relu final : Layer {
  std::string kind() const override { return "relu"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].relu()}; }
};

struct Add final : Layer {
  std::string kind() const override { return "add"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].add(inputs[1])}; }
};

struct Flatten final : Layer {
  std::string kind() const override { return "flatten"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].flatten(1)}; }
};

struct Dropout final : Layer {
  explicit Dropout(double dropped_share) : rate(dropped_share) {}
  std::string kind() const override { return "dropout"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  double rate;
};

struct MaxPool2d final : Layer {
  explicit MaxPool2d(std::int64_t window) : kernel(window) {}
  std::string kind() const override { return "max_pool"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  std::int64_t kernel;
};

struct AdaptiveAvgPool2d final : Layer {
  explicit AdaptiveAvgPool2d(std::int64_t output_side) : side(output_side) {}
  std::string kind() const override { return "adaptive_avg_pool"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  std::int64_t side;
};

}  // namespace trainctl
