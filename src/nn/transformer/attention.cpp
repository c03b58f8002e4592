#include "nn/transformer/attention.h"

#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <array>
#include <cmath>

#include "base/text.h"
#include "core/device.h"
#include "kernels/attention.h"
#include "kernels/cpu/threads.h"
#include "kernels/random_fill.h"
#include "nn/layers/stateless_layers.h"
#include "nn/precision/operator_lists.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/relative_bias.h"
#include "nn/transformer/rope.h"

namespace trainctl {
namespace {

/// It is finite, even twice over, so that a row without any key gives no NaN.
double lowest_score(at::Device device) { return Autocast::type_on(device.type()) == at::kHalf ? -2e4 : -1e30; }

Tensor joined(const Tensor& heads) { return heads.transpose(1, 2).flatten(2); }

bool uses_flash(at::Device device) { return Autocast::gpu_matmul_type(device) && gpu_has_flash_attention(); }

/// Undefined if there is none. A GPU also does without one that hides nothing, since any mask rules FlashAttention out.
Tensor key_mask(const Context& context) {
  Tensor mask = context.side_input("attention_mask");
  if (!mask.defined() || context.device.is_cpu()) return mask;
  return context.once("key mask", [&]() -> Tensors { return {mask.all().item<bool>() ? Tensor() : mask}; })[0];
}

/// Which keys a query passes over for their position alone.
struct HiddenKeys {
  bool later = false;
  std::optional<std::int64_t> window;
};

/// What is added to the scores. Undefined if that is nothing.
Tensor score_bias(const Tensor& queries, std::int64_t keys, const Tensor& mask, HiddenKeys hidden,
                  std::vector<float> slopes, double passed_over) {
  const NoAutocast exact;
  const auto options = queries.options().dtype(c10::promoteTypes(queries.scalar_type(), at::kFloat));
  Tensor bias;
  const auto add = [&](const Tensor& more) { bias = bias.defined() ? bias.add(more) : more; };
  const auto all_hidden = [&] { return queries.new_full({queries.size(2), keys}, passed_over, options); };
  const std::int64_t first_query = keys - queries.size(2);
  if (hidden.later) add(all_hidden().triu(first_query + 1));
  if (hidden.window) add(all_hidden().tril(first_query - *hidden.window));
  if (hidden.window && !hidden.later) add(all_hidden().triu(first_query + *hidden.window));
  if (mask.defined()) {
    add(to_device_of(mask, queries).logical_not().to(options).mul(passed_over).view({-1, 1, 1, keys}));
  }
  if (slopes.empty()) return bias;
  const Tensor positions = at::arange(keys, options);
  const Tensor distances = positions.slice(0, first_query).unsqueeze(1).sub(positions);
  add(to_device_of(at::from_blob(slopes.data(), {1, std::ssize(slopes), 1, 1}), queries).mul(distances).neg());
  return bias;
}

/// The same, made once for all layers, and on a GPU in the type that its kernels take.
Tensor shared_bias(const Tensor& queries, std::int64_t keys, HiddenKeys hidden, const std::vector<float>& slopes,
                   const Context& context) {
  const std::string name = cat("bias ", queries.size(2), ' ', keys, hidden.later ? " causal " : " ",
                               hidden.window.value_or(0), ' ', join(slopes, " "));
  return context.once(name, [&]() -> Tensors {
    const Tensor bias = score_bias(queries, keys, key_mask(context), hidden, slopes, lowest_score(queries.device()));
    const std::optional<at::ScalarType> lower = Autocast::gpu_matmul_type(queries.device());
    return {lower && bias.defined() ? bias.to(*lower) : bias};
  })[0];
}

/// A query that has no key gives zeros, as in PyTorch's `scaled_dot_product_attention`.
Tensor zero_rows_without_keys(const Tensor& output, bool is_causal, const Context& context) {
  const Tensor mask = context.side_input("attention_mask");
  if (!mask.defined()) return output;
  const NoAutocast exact;
  const Tensor lacks_keys = context.once(is_causal ? "lacks earlier keys" : "lacks keys", [&]() -> Tensors {
    if (mask.select(1, 0).all().item<bool>()) return {Tensor()};  // Every query sees the first key.
    const Tensor has_key = is_causal ? mask.cumsum(1).slice(1, context.first_position()).gt(0) : mask.any(1, true);
    return {to_device_of(has_key.logical_not().unsqueeze(2), output)};
  })[0];
  return lacks_keys.defined() ? output.masked_fill(lacks_keys, 0) : output;
}

/// Lets `kept`, which has `length` positions, take more of this [samples, heads, positions, width]. It then has room to
/// spare, so that most tokens copy nothing but themselves.
void make_room(Tensor& kept, std::int64_t length, at::IntArrayRef shape, const at::TensorOptions& options) {
  constexpr std::int64_t least_spare = 16;
  const std::int64_t end = length + shape[2];
  if (length > 0 && kept.size(2) >= end) return;
  const std::int64_t room = end + std::max(end / 2, least_spare);
  const Tensor larger = at::empty({shape[0], shape[1], room, shape[3]}, options);
  if (length > 0) larger.slice(2, 0, length).copy_(kept.slice(2, 0, length));
  kept = larger;
}

/// Writes `fresh` after the first `length` positions of `kept`, and gives them all.
Tensor appended(Tensor& kept, std::int64_t length, const Tensor& fresh) {
  make_room(kept, length, fresh.sizes(), fresh.options());
  const std::int64_t end = length + fresh.size(2);
  kept.slice(2, length, end).copy_(fresh);
  return kept.slice(2, 0, end);
}

/// Queries, keys and values, from one tensor that has them side by side or from three.
Tensors taken_apart(const Tensors& inputs) {
  if (inputs.size() > 1) return inputs;
  const std::vector<Tensor> parts = inputs[0].unflatten(-1, {3, -1}).unbind(-2);
  return {parts[0], parts[1], parts[2]};
}

}  // namespace

Tensors Attention::forward(const Tensors& given, const Context& context) {
  const Tensors inputs = split_if_grouped(given);
  const Tensor rows = inputs[0].dim() == 2 ? unpadded_rows(context) : Tensor();
  const Tensor is_token = rows.defined() ? context.side_input("is_token") : Tensor();
  const bool may_stay_packed = rows.defined() && (options_.causal || context.side_input("attention_mask").defined());
  if (may_stay_packed && suits_flash(inputs, context)) return {attend_flash(inputs, context)};
  if (may_stay_packed && context.device.is_cpu() && sample_offsets(context).defined()) {
    kernels::AttentionSettings settings = kernel_settings(inputs, is_token.size(1), context);
    settings.packing = {.offsets = sample_offsets(context), .positions = is_token.size(1)};
    if (const Tensor output = attend_tuned(inputs, settings, context); output.defined()) return {output};
  }
  Tensors padded;
  for (const Tensor& input : inputs) padded.push_back(with_padding(input, rows, context));
  const Tensor mixed = zero_rows_without_keys(mix(padded, is_token, context), options_.causal, context);
  return {rows.defined() ? index_select(mixed.flatten(0, 1), 0, rows) : mixed};
}

Tensors Attention::split_if_grouped(const Tensors& inputs) const {
  const std::int64_t key_heads = options_.key_heads.value_or(options_.heads);
  if (inputs.size() > 1 || key_heads == options_.heads) return inputs;
  const std::int64_t width = inputs[0].size(-1) / (options_.heads + (2 * key_heads));
  const std::vector<Tensor> parts =
      inputs[0].split_with_sizes({options_.heads * width, key_heads * width, key_heads * width}, -1);
  return {parts[0], parts[1], parts[2]};
}

kernels::AttentionSettings Attention::kernel_settings(const Tensors& inputs, std::int64_t positions,
                                                      const Context& context) const {
  const Tensor& table = options_.relative_bias;
  return {.heads = options_.heads,
          .key_heads = options_.key_heads.value_or(options_.heads),
          .scale = scale_for(head_width(inputs)),
          .soft_cap = options_.soft_cap.value_or(0),
          .causal = options_.causal,
          .window = window_among(positions).value_or(0),
          .dropout = dropout_in(context),
          .key = context.key,
          .mask = context.side_input("attention_mask"),
          .bias = table.defined() && table.is_cpu() ? bias_by_distance(table, positions, context) : Tensor()};
}

Tensor Attention::attend_tuned(const Tensors& inputs, const kernels::AttentionSettings& settings,
                               const Context& context) const {
  if (!slopes_.empty()) return {};
  if (context.cache != nullptr) return attend_cached(inputs, settings, context);
  if (!kernels::suits_attention(inputs, settings)) return {};
  return kernels::attention(with_positions(inputs, context), settings);
}

Tensor Attention::attend_cached(const Tensors& inputs, const kernels::AttentionSettings& settings,
                                const Context& context) const {
  if (!kernels::suits_cached_attention(inputs, settings)) return {};
  auto& [keys, values] = context.cache->keys_and_values[this];
  const std::array shape = {inputs[0].size(0), settings.key_heads, inputs[0].size(1), head_width(inputs)};
  const at::TensorOptions options(kernels::matmul_type(inputs[0]));
  make_room(keys, context.cache->length, shape, options);
  make_room(values, context.cache->length, shape, options);
  return kernels::cached_attention(with_positions(inputs, context), settings, {keys, values}, context.cache->length);
}

Tensor Attention::mix(const Tensors& inputs, const Tensor& is_token, const Context& context) {
  kernels::AttentionSettings settings = kernel_settings(inputs, context.first_position() + inputs[0].size(1), context);
  if (options_.causal) settings.wanted = is_token;
  if (Tensor output = attend_tuned(inputs, settings, context); output.defined()) return output;

  std::vector<Tensor> parts = heads_of(inputs, context);
  for (Tensor& part : parts) part = part.transpose(1, 2);
  if (context.cache != nullptr) {
    auto& [keys, values] = context.cache->keys_and_values[this];
    parts[1] = appended(keys, context.cache->length, parts[1]);
    parts[2] = appended(values, context.cache->length, parts[2]);
  }
  return joined(attend(parts[0], parts[1], parts[2], context));
}

double Attention::scale_for(std::int64_t head_width) const {
  return options_.scale.value_or(1 / std::sqrt(static_cast<double>(head_width)));
}

std::int64_t Attention::head_width(const Tensors& inputs) const {
  return inputs[0].size(-1) / options_.heads / (inputs.size() == 1 ? 3 : 1);
}

Tensors Attention::with_positions(const Tensors& inputs, const Context& context) const {
  if (options_.frequencies.empty()) return inputs;
  Tensors parts = taken_apart(inputs);
  for (Tensor& part : std::span(parts.data(), 2)) {
    part = apply_rope(part, head_width(inputs), options_.frequencies, options_.rope_attention_factor, context);
  }
  return parts;
}

std::vector<Tensor> Attention::heads_of(const Tensors& inputs, const Context& context) const {
  std::vector<Tensor> parts;
  for (const Tensor& part : taken_apart(with_positions(inputs, context))) {
    parts.push_back(part.unflatten(-1, {-1, head_width(inputs)}));
  }
  return parts;
}

bool Attention::suits_flash(const Tensors& inputs, const Context& context) const {
  // On some GPUs, wider heads have no backward pass with dropout.
  constexpr std::int64_t widest = 192;
  return uses_flash(context.device) && !options_.relative_bias.defined() && slopes_.empty() && !options_.soft_cap &&
         options_.dropout < 1 && head_width(inputs) % 8 == 0 && head_width(inputs) <= widest;
}

Tensor Attention::attend_flash(const Tensors& inputs, const Context& context) const {
  std::vector<Tensor> parts = heads_of(inputs, context);
  for (Tensor& part : parts) part = part.to(Autocast::type_on(context.device.type()));
  const Tensor offsets = sequence_offsets(context);
  const std::int64_t longest = context.side_input("is_token").size(1);
  const double dropout = dropout_in(context);
  if (dropout > 0) kernels::seed_library(context.device, context.key);
  // FlashAttention's window counts the keys on each side of a query, without its own.
  const std::optional<std::int64_t> window = window_among(longest);
  const std::optional<std::int64_t> before = window ? std::optional(*window - 1) : std::nullopt;
  const std::optional<std::int64_t> after = window && options_.causal ? std::optional<std::int64_t>(0) : before;
  const auto results = at::_flash_attention_forward(parts[0], parts[1], parts[2], offsets, offsets, longest, longest,
                                                    dropout, options_.causal, false, options_.scale, before, after);
  return std::get<0>(results).flatten(1);
}

Tensor Attention::attend(const Tensor& queries, Tensor keys, Tensor values, const Context& context) const {
  const auto give_each_head_its_keys = [&] {
    const std::int64_t group = queries.size(1) / keys.size(1);
    if (group == 1) return;
    keys = keys.repeat_interleave(group, 1);
    values = values.repeat_interleave(group, 1);
  };
  const HiddenKeys hidden{.later = options_.causal && queries.size(2) > 1, .window = window_among(keys.size(2))};
  const double dropout = dropout_in(context);
  if (!options_.soft_cap && !options_.relative_bias.defined() && (dropout == 0 || !queries.is_cpu())) {
    if (dropout > 0) kernels::seed_library(queries.device(), context.key);
    const bool is_triangle = hidden.later && !hidden.window && !key_mask(context).defined() && slopes_.empty() &&
                             queries.size(2) == keys.size(2);
    const Tensor bias = shared_bias(queries, keys.size(2), is_triangle ? HiddenKeys() : hidden, slopes_, context);
    // Where a GPU cannot use FlashAttention, grouped queries would fall to the kernel that holds all the scores.
    if (!queries.is_cpu() && (bias.defined() || !uses_flash(queries.device()))) give_each_head_its_keys();
    return at::scaled_dot_product_attention(queries, keys, values, bias.defined() ? std::optional(bias) : std::nullopt,
                                            dropout, is_triangle, options_.scale, queries.size(1) != keys.size(1));
  }

  // LibTorch's kernels have no soft cap, and not all give a bias its gradient. And on the CPU, these draws do not
  // depend on the threads or on LibTorch's version.
  const OperatorScope scope("scaled_dot_product_attention", queries);
  give_each_head_its_keys();

  Tensor scores = scope.cast(queries).mul(scale_for(queries.size(-1))).matmul(scope.cast(keys).transpose(-2, -1));
  if (options_.soft_cap) scores = soft_capped(scores, *options_.soft_cap);
  if (options_.relative_bias.defined()) {
    scores.add_(kernels::bias_matrices(bias_by_distance(options_.relative_bias, keys.size(2), context)));
  }
  if (const Tensor bias = shared_bias(queries, keys.size(2), hidden, slopes_, context); bias.defined()) {
    scores.add_(bias);
  }
  Tensor weights = scores.softmax(-1);
  if (dropout > 0) {
    weights =
        weights.mul(kernels::dropout_mask(scores.sizes(), context.key, dropout, scores.device()).to(scores.options()));
  }
  return weights.matmul(scope.cast(values));
}

}  // namespace trainctl
