#include "nn/transformer/token_layers.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>

#include <cmath>

#include "base/error.h"
#include "core/autocast.h"
#include "core/device.h"
#include "kernels/random_fill.h"
#include "nn/transformer/padding.h"

namespace trainctl {

namespace {

void require_within(const Tensor& indices, std::int64_t vocabulary) {
  for (const auto index : {indices.min().item<std::int64_t>(), indices.max().item<std::int64_t>()}) {
    if (index >= 0 && index < vocabulary) continue;
    throw Error(ExitCode::bad_data, "model: the input holds ", index, ", but the embedding takes 0 to ", vocabulary - 1,
                "; correct the data, or train with a larger vocabulary");
  }
}

}  // namespace

Tensors Embedding::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor& indices = inputs[0];
  if (indices.is_cpu()) require_within(indices, weight.size(0));
  const Tensor vectors = at::embedding(weight, to_device_of(indices, weight), padding_id.value_or(-1));
  return {c10::isReducedFloatingType(weight.scalar_type()) ? widened(vectors) : vectors};
}

void Embedding::initialize(RandomKey key) { kernels::fill_normal(weight, key, 1); }

void Positions::initialize(RandomKey key) { kernels::fill_normal(weight, key, 1); }

Tensors Positions::forward(const Tensors& inputs, const Context& context) {
  const Tensor own = left_padded_positions(context);
  const std::int64_t begin = first_ + context.first_position();
  const bool is_packed = inputs[0].dim() == 2;
  const std::int64_t length = (is_packed ? context.side_input("is_token") : inputs[0]).size(1);
  const std::int64_t end = own.defined() ? first_ + own.max().item<std::int64_t>() + 1 : begin + length;
  if (end > weight.size(0)) {
    throw Error(ExitCode::bad_data, "model: takes ", weight.size(0) - first_, " positions, but the input has ",
                end - first_, "; shorten it");
  }
  if (own.defined()) return {inputs[0].add(at::embedding(weight, to_device_of(own.add(first_), weight)))};
  if (is_packed) return {inputs[0].add(at::embedding(weight, unpadded_rows(context).remainder(length).add(begin)))};
  return {inputs[0].add(length == weight.size(0) ? weight : weight.slice(0, begin, end))};
}

Tensors LastToken::forward(const Tensors& inputs, const Context& context) {
  const Tensor& values = inputs[0];
  const Tensor mask = context.side_input("attention_mask");
  if (!mask.defined()) return {values.select(1, -1)};
  const Tensor lengths = mask.sum(1);
  const Tensor rows = at::arange(values.size(0)).mul(values.size(1)).add(lengths.sub(1).clamp_min(0));
  const Tensor is_empty = to_device_of(lengths.eq(0), values).unsqueeze(1);
  return {index_select(values.flatten(0, 1), 0, rows).masked_fill(is_empty, 0)};
}

Tensors TokenTypes::forward(const Tensors& inputs, const Context& context) {
  const Tensor types = context.side_input("token_type_ids");
  if (!types.defined()) return {inputs[0].add(table_.weight[0])};
  return {inputs[0].add(table_.forward({without_padding(types, context)}, context)[0])};
}

Tensors AddedParameter::forward(const Tensors& inputs, const Context& /*context*/) {
  return {inputs[0].add(value_.dim() == 3 ? value_.slice(1, 0, inputs[0].size(1)) : value_)};
}

void AddedParameter::initialize(RandomKey key) { kernels::fill_normal(value_, key, 1); }

Tensors ClassToken::forward(const Tensors& inputs, const Context& /*context*/) {
  return {at::cat({value_.expand({inputs[0].size(0), 1, -1}), inputs[0]}, 1)};
}

void ClassToken::initialize(RandomKey key) { kernels::fill_normal(value_, key, 1); }

std::string SelfAttention::python() const {
  if (attention_.penalises_distance()) return "";
  const AttentionOptions& options = attention_.options();
  return cat("SelfAttention(", output_.weight.size(0), ", ", options.heads, ", dropout=", options.dropout,
             ", causal=", options.causal ? "True" : "False", ')');
}

Tensors SelfAttention::forward(const Tensors& inputs, const Context& context) {
  return output_.forward(attention_.forward(input_.forward(inputs, context), context), context);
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
