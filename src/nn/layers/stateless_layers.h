#pragma once

#include <functional>

#include "base/text.h"
#include "core/layer.h"

namespace trainctl {

struct Relu final : Layer {
  std::string kind() const override { return "relu"; }
  std::string python() const override { return "nn.ReLU()"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].relu()}; }
};

struct Add final : Layer {
  std::string kind() const override { return "add"; }
  std::string python() const override { return "Add()"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].add(inputs[1])}; }
};

struct Multiply final : Layer {
  std::string kind() const override { return "multiply"; }
  std::string python() const override { return "Multiply()"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].mul(inputs[1])}; }
};

struct Scale final : Layer {
  explicit Scale(double by) : factor(by) {}
  std::string kind() const override { return "scale"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].mul(factor)}; }

  double factor;
};

/// Leaves small values as they are, and bends large ones towards `cap`.
inline Tensor soft_capped(const Tensor& values, double cap) { return values.div(cap).tanh_().mul(cap); }

struct SoftCap final : Layer {
  explicit SoftCap(double bound) : cap(bound) {}
  std::string kind() const override { return "soft_cap"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {soft_capped(inputs[0], cap)}; }

  double cap;
};

struct Flatten final : Layer {
  std::string kind() const override { return "flatten"; }
  std::string python() const override { return "nn.Flatten()"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].flatten(1)}; }
};

/// A second input, if there is one, is added afterwards.
struct Dropout final : Layer {
  explicit Dropout(double dropped_share) : rate(dropped_share) {}
  std::string kind() const override { return adds_residual ? "dropout + add" : "dropout"; }
  std::string python() const override { return cat("nn.Dropout(", rate, ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  double rate;
  bool adds_residual = false;
};

/// Drops a residual branch for whole samples: stochastic depth.
struct DropPath final : Layer {
  explicit DropPath(double dropped_share) : rate(dropped_share) {}

  std::string kind() const override { return "drop_path"; }
  std::string python() const override { return cat("DropPath(", rate, ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  double rate;
};

struct MaxPool2d final : Layer {
  explicit MaxPool2d(std::int64_t window) : MaxPool2d(window, window, 0) {}
  MaxPool2d(std::int64_t window, std::int64_t step, std::int64_t margin)
      : kernel(window), stride(step), padding(margin) {}

  std::string kind() const override { return "max_pool"; }
  std::string python() const override { return cat("nn.MaxPool2d(", kernel, ", ", stride, ", ", padding, ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
};

struct AdaptiveAvgPool2d final : Layer {
  explicit AdaptiveAvgPool2d(std::int64_t output_side) : side(output_side) {}
  std::string kind() const override { return "adaptive_avg_pool"; }
  std::string python() const override { return cat("nn.AdaptiveAvgPool2d(", side, ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  std::int64_t side;
};

/// A layer that is one call, and that no rewrite needs to know by its type.
class Function final : public Layer {
 public:
  using Body = std::function<Tensor(const Tensors&)>;

  Function(std::string kind, std::string python, Body body)
      : kind_(std::move(kind)), python_(std::move(python)), body_(std::move(body)) {}

  std::string kind() const override { return kind_; }
  std::string python() const override { return python_; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {body_(inputs)}; }

 private:
  std::string kind_;
  std::string python_;
  Body body_;
};

}  // namespace trainctl
