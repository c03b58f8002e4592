#include "nn/token_layers.h"

#include <ATen/ops/embedding.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <cmath>
#include <limits>

#include "base/error.h"
#include "kernels/random_fill.h"

namespace trainctl {

namespace {

/// LibTorch's own attention would draw its dropout from a generator with state.
Tensor attention_with_dropout(const Tensor& queries, const Tensor& keys, const Tensor& values,
                              const AttentionOptions& options, RandomKey key) {
  Tensor scores = queries.matmul(keys.transpose(-2, -1)).div(std::sqrt(static_cast<double>(queries.size(-1))));
  if (options.causal) {
    const std::int64_t length = scores.size(-1);
    scores = scores.add(scores.new_full({length, length}, -std::numeric_limits<double>::infinity()).triu(1));
  }
  return scores.softmax(-1)
      .mul(kernels::dropout_mask(scores.sizes(), key, options.dropout).to(scores.options()))
      .matmul(values);
}

}  // namespace

Tensors Embedding::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor& indices = inputs[0];
  for (const auto index : {indices.min().item<std::int64_t>(), indices.max().item<std::int64_t>()}) {
    if (index >= 0 && index < weight.size(0)) continue;
    throw Error(ExitCode::bad_data, "model: the input holds ", index, ", but the embedding takes 0 to ",
                weight.size(0) - 1, "; correct the data, or train with a larger vocabulary");
  }
  return {at::embedding(weight, indices)};
}

void Embedding::initialize(RandomKey key) { kernels::fill_normal(weight, key, 1); }

void Positions::initialize(RandomKey key) { kernels::fill_normal(weight, key, 1); }

std::string SelfAttention::python() const {
  return cat("SelfAttention(", output_.weight.size(0), ", ", options_.heads, ", dropout=", options_.dropout,
             ", causal=", options_.causal ? "True" : "False", ')');
}

Tensors SelfAttention::forward(const Tensors& inputs, const Context& context) {
  const Tensor& x = inputs[0];
  const std::vector<Tensor> parts = input_.forward(inputs, context)[0]
                                        .view({x.size(0), x.size(1), 3, options_.heads, -1})
                                        .permute({2, 0, 3, 1, 4})
                                        .unbind(0);
  const Tensor mixed = context.mode == Mode::train && options_.dropout > 0
                           ? attention_with_dropout(parts[0], parts[1], parts[2], options_, context.key)
                           : at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, options_.causal);
  return output_.forward({mixed.transpose(1, 2).reshape(x.sizes())}, context);
}

std::vector<OwnTensor> SelfAttention::tensors() const {
  return {{"in_proj_weight", input_.weight},
          {"in_proj_bias", input_.bias},
          {"out_proj.weight", output_.weight},
          {"out_proj.bias", output_.bias}};
}

void SelfAttention::initialize(RandomKey key) {
  const double bound = std::sqrt(6 / (input_.fan_in() + input_.fan_out()));
  kernels::fill_uniform(input_.weight, key.with("in_proj"), -bound, bound);
  output_.initialize(key.with("out_proj"));
  input_.bias.tensor_data().zero_();
  output_.bias.tensor_data().zero_();
}

}  // namespace trainctl
