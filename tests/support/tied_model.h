#pragma once

#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>

#include "kernels/random_fill.h"
#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"
#include "nn/passes/initializers.h"
#include "objectives/classification.h"

/// A model in the shape of a language model: two inputs, a side input, and an output layer tied to its embedding.
namespace trainctl::test {

struct Embedding final : Layer {
  Embedding(std::int64_t count, std::int64_t width) : weight(new_parameter({count, width})) {}

  std::string kind() const override { return "embedding"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override {
    return {at::embedding(weight, inputs[0])};
  }
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}}; }
  void initialize(RandomKey key) override { kernels::fill_normal(weight, key, 1); }

  Tensor weight;
};

struct ApplyMask final : Layer {
  std::string kind() const override { return "mask"; }
  Tensors forward(const Tensors& inputs, const Context& context) override {
    return {inputs[0].mul(context.side->at("mask").unsqueeze(-1))};
  }
};

inline Model tied_model(std::int64_t seed) {
  Embedding tokens(11, 6);
  Linear head(6, 11, false);
  head.weight = tokens.weight;
  auto net = std::make_unique<Graph>(std::vector<std::string>{"token_ids", "position_ids"});
  net->add("tokens", std::move(tokens), {"token_ids"}).add("positions", Embedding(4, 6), {"position_ids"});
  net->add("sum", Add(), {"tokens", "positions"}).then("mask", ApplyMask());
  net->then("fc", Linear(6, 6)).then("relu", Relu()).then("head", std::move(head));
  initialize_layers(*net, RandomKey(seed));
  return {std::move(net),
          std::make_unique<Classification>(TargetInfo{.num_classes = 11}, Classification::Options{.classes = 11})};
}

/// Seven sequences of four tokens. The early ones have most of their targets masked.
inline Batch token_batch() {
  const Tensor count = at::arange(28).view({7, 4});
  const Tensor is_masked = count.lt(14).logical_and(count.remainder(4).ne(0));
  return {.inputs = {count.mul(7).remainder(11), count.remainder(4)},
          .targets = count.mul(3).remainder(11).masked_fill(is_masked, -100),
          .side = {{"mask", count.remainder(5).ne(0).to(at::kFloat)}}};
}

}  // namespace trainctl::test
