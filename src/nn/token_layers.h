#pragma once

#include "nn/weighted_layers.h"

namespace trainctl {

class Embedding final : public Layer {
 public:
  Embedding(std::int64_t vocabulary, std::int64_t width) : weight(new_parameter({vocabulary, width})) {}

  std::string kind() const override { return "embedding"; }
  std::string python() const override { return cat("nn.Embedding(", weight.size(0), ", ", weight.size(1), ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
};

/// Adds a learned vector to each position of [samples, positions, width].
class Positions final : public Layer {
 public:
  Positions(std::int64_t length, std::int64_t width) : weight(new_parameter({length, width})) {}

  std::string kind() const override { return "positions"; }
  std::string python() const override { return cat("Positions(", weight.size(0), ", ", weight.size(1), ')'); }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].add(weight)}; }
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
};

struct AttentionOptions {
  std::int64_t heads = 1;
  double dropout = 0;
  bool causal = false;
};

/// Multi-head attention of a sequence to itself, with the tensors of PyTorch's MultiheadAttention.
class SelfAttention final : public Layer {
 public:
  SelfAttention(std::int64_t width, const AttentionOptions& options)
      : input_(width, 3 * width), output_(width, width), options_(options) {}

  std::string kind() const override { return "attention"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;
  void initialize(RandomKey key) override;

 private:
  Linear input_;
  Linear output_;
  AttentionOptions options_;
};

}  // namespace trainctl
