#include "nn/attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <cmath>

#include "core/device.h"
#include "kernels/attention.h"
#include "kernels/cpu.h"
#include "kernels/random_fill.h"
#include "nn/operator_lists.h"
#include "nn/padding.h"

namespace trainctl {
namespace {

/// It is finite, even twice over, so that a row without any key gives no NaN.
double lowest_score(at::Device device) { return Autocast::type_on(device.type()) == at::kHalf ? -2e4 : -1e30; }

Tensor joined(const Tensor& heads) { return heads.transpose(1, 2).flatten(2); }

/// The cosines and sines that turn each position's channels.
std::pair<Tensor, Tensor> turns(const Tensor& heads, std::vector<float> frequencies, std::int64_t first_position) {
  const NoAutocast exact;
  const Tensor positions =
      at::arange(first_position, first_position + heads.size(2), heads.options().dtype(at::kFloat));
  const Tensor angles = positions.outer(beside(at::from_blob(frequencies.data(), {std::ssize(frequencies)}), heads));
  return {angles.cos().repeat({1, 2}), at::cat({angles.sin().neg(), angles.sin()}, 1)};
}

/// Channel i pairs with channel i + width / 2, as in Hugging Face's Llama.
void rotate(std::span<Tensor> tensors, const std::vector<float>& frequencies, std::int64_t first_position) {
  const auto [cosines, sines] = turns(tensors[0], frequencies, first_position);
  for (Tensor& tensor : tensors) tensor = tensor.mul(cosines).addcmul(tensor.roll(std::ssize(frequencies), -1), sines);
}

/// What is added to the scores. Undefined if that is nothing.
Tensor score_bias(const Tensor& queries, std::int64_t keys, const Tensor& mask, bool hides_later_keys,
                  std::vector<float> slopes, double passed_over) {
  const NoAutocast exact;
  const auto options = queries.options().dtype(c10::promoteTypes(queries.scalar_type(), at::kFloat));
  Tensor bias;
  const auto add = [&](const Tensor& more) { bias = bias.defined() ? bias.add(more) : more; };
  if (hides_later_keys) {
    bias = queries.new_full({queries.size(2), keys}, passed_over, options).triu(keys - queries.size(2) + 1);
  }
  if (mask.defined()) add(beside(mask, queries).logical_not().to(options).mul(passed_over).view({-1, 1, 1, keys}));
  if (slopes.empty()) return bias;
  const Tensor positions = at::arange(keys, options);
  const Tensor distances = positions.slice(0, keys - queries.size(2)).unsqueeze(1).sub(positions);
  add(beside(at::from_blob(slopes.data(), {1, std::ssize(slopes), 1, 1}), queries).mul(distances).neg());
  return bias;
}

/// A query that has no key gives zeros, as in PyTorch's `scaled_dot_product_attention`.
Tensor zero_rows_without_keys(const Tensor& output, const Tensor& mask, bool is_causal) {
  // Every query sees the first key.
  if (!mask.defined() || mask.select(1, 0).all().item<bool>()) return output;
  const NoAutocast exact;
  const Tensor has_key = is_causal ? mask.cumsum(1).gt(0) : mask.any(1, true);
  return output.masked_fill(beside(has_key.logical_not().unsqueeze(2), output), 0);
}

}  // namespace

Tensors Attention::forward(const Tensors& inputs, const Context& context) {
  const Tensor rows = inputs[0].dim() == 2 ? unpadded_rows(context) : Tensor();
  Tensors padded;
  for (const Tensor& input : inputs) padded.push_back(with_padding(input, rows, context));
  const Tensor mixed =
      zero_rows_without_keys(mix(padded, context), context.side_input("attention_mask"), options_.causal);
  return {rows.defined() ? picked(mixed.flatten(0, 1), 0, rows) : mixed};
}

Tensor Attention::mix(const Tensors& inputs, const Context& context) {
  const kernels::AttentionSettings settings{
      .heads = options_.heads,
      .key_heads = options_.key_heads.value_or(options_.heads),
      .scale = scale_for(inputs[0].size(2) / options_.heads / (inputs.size() == 1 ? 3 : 1)),
      .causal = options_.causal,
      .dropout = context.mode == Mode::train ? options_.dropout : 0,
      .key = context.key,
      .mask = context.side_input("attention_mask")};
  const bool is_tuned = slopes_.empty() && context.cache == nullptr && kernels::suits_attention(inputs, settings);
  if (is_tuned && options_.frequencies.empty()) return kernels::attention(inputs, settings);

  std::vector<Tensor> parts = heads_of(inputs);
  if (!options_.frequencies.empty()) rotate(std::span(parts).first(2), options_.frequencies, context.first_position());
  if (is_tuned) return kernels::attention({joined(parts[0]), joined(parts[1]), joined(parts[2])}, settings);
  if (context.cache != nullptr) {
    auto& [keys, values] = context.cache->keys_and_values[this];
    parts[1] = keys = keys.defined() ? at::cat({keys, parts[1]}, 2) : parts[1];
    parts[2] = values = values.defined() ? at::cat({values, parts[2]}, 2) : parts[2];
  }
  return joined(attend(parts[0], parts[1], parts[2], context));
}

double Attention::scale_for(std::int64_t head_width) const {
  return options_.scale.value_or(1 / std::sqrt(static_cast<double>(head_width)));
}

std::vector<Tensor> Attention::heads_of(const Tensors& inputs) const {
  if (inputs.size() == 1) return inputs[0].unflatten(2, {3, options_.heads, -1}).permute({2, 0, 3, 1, 4}).unbind(0);
  const auto split = [](const Tensor& tensor, std::int64_t heads) {
    return tensor.unflatten(2, {heads, -1}).transpose(1, 2);
  };
  const std::int64_t key_heads = options_.key_heads.value_or(options_.heads);
  return {split(inputs[0], options_.heads), split(inputs[1], key_heads), split(inputs[2], key_heads)};
}

Tensor Attention::attend(const Tensor& queries, Tensor keys, Tensor values, const Context& context) const {
  const Tensor mask = context.side_input("attention_mask");
  const double passed_over = lowest_score(queries.device());
  const std::int64_t group = queries.size(1) / keys.size(1);
  const bool hides_later_keys = options_.causal && queries.size(2) > 1;
  const double dropout = context.mode == Mode::train ? options_.dropout : 0;
  if (dropout == 0 || !queries.is_cpu()) {
    if (dropout > 0) kernels::seed_library(queries.device(), context.key);
    const bool is_triangle = hides_later_keys && !mask.defined() && slopes_.empty() && queries.size(2) == keys.size(2);
    const Tensor bias = score_bias(queries, keys.size(2), mask, hides_later_keys && !is_triangle, slopes_, passed_over);
    return at::scaled_dot_product_attention(queries, keys, values, bias.defined() ? std::optional(bias) : std::nullopt,
                                            dropout, is_triangle, options_.scale, group > 1);
  }

  // On the CPU, these draws do not depend on the threads or on LibTorch's version.
  const OperatorScope scope("scaled_dot_product_attention", queries);
  if (group > 1) {
    keys = keys.repeat_interleave(group, 1);
    values = values.repeat_interleave(group, 1);
  }

  const Tensor scores = scope.cast(queries).mul(scale_for(queries.size(-1))).matmul(scope.cast(keys).transpose(-2, -1));
  if (const Tensor bias = score_bias(queries, keys.size(2), mask, hides_later_keys, slopes_, passed_over);
      bias.defined()) {
    scores.add_(bias);
  }
  return scores.softmax(-1)
      .mul(kernels::dropout_mask(scores.sizes(), context.key, options_.dropout, scores.device()).to(scores.options()))
      .matmul(scope.cast(values));
}

Tensors AttentionOfHeads::forward(const Tensors& inputs, const Context& context) {
  const Tensor& queries = inputs[0];
  const kernels::AttentionSettings settings{
      .heads = queries.size(1),
      .key_heads = queries.size(1),
      .scale = scale_.value_or(1 / std::sqrt(static_cast<double>(queries.size(3)))),
      .causal = causal_,
      .dropout = dropout_,
      .key = context.key};
  if (kernels::is_tunable(queries)) {
    if (const Tensors rows = {joined(queries), joined(inputs[1]), joined(inputs[2])};
        kernels::suits_attention(rows, settings)) {
      return {kernels::attention(rows, settings).unflatten(2, {settings.heads, -1}).transpose(1, 2)};
    }
  }
  return {at::scaled_dot_product_attention(queries, inputs[1], inputs[2], {}, dropout_, causal_, scale_)};
}

}  // namespace trainctl
