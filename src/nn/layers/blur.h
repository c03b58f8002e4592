#pragma once

#include "core/layer.h"

namespace trainctl {

/// BlurPool: smooths each channel with the filter (1, 2, 1) x (1, 2, 1) / 16, and then keeps every `stride`th pixel.
struct Blur final : Layer {
  explicit Blur(std::int64_t step) : stride(step) {}

  std::string kind() const override { return "blur"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

  std::int64_t stride;
};

}  // namespace trainctl
