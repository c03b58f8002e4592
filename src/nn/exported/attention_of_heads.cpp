#include "nn/exported/attention_of_heads.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <cmath>

#include "core/autocast.h"
#include "kernels/attention.h"
#include "kernels/cpu/threads.h"
#include "nn/exported/operator_call.h"

namespace trainctl {
namespace {

Tensor rows_of_heads(const Tensor& heads) { return heads.transpose(1, 2).flatten(2); }

/// The tensor that has the queries, keys and values side by side, if they are views of one. With it, neither they nor
/// their gradients are copied. Otherwise undefined.
Tensor joint_projection(const Tensors& inputs) {
  if (!inputs[0].is_view()) return {};
  const Tensor base(inputs[0]._base());
  const at::IntArrayRef shape = inputs[0].sizes();
  const std::int64_t width = shape[1] * shape[3];
  if (!base.is_contiguous() || base.numel() != 3 * inputs[0].numel()) return {};
  const at::DimVector strides{shape[2] * 3 * width, shape[3], 3 * width, 1};
  std::int64_t offset = base.storage_offset();
  for (const Tensor& part : std::span(inputs.data(), 3)) {
    if (!part.is_view() || !part._base().is_same(base) || part.sizes() != shape || part.storage_offset() != offset) {
      return {};
    }
    for (std::size_t dim = 0; dim < strides.size(); ++dim) {
      if (shape[dim] > 1 && part.strides()[dim] != strides[dim]) return {};
    }
    offset += width;
  }
  return base.view({shape[0], shape[2], 3 * width});
}

/// Whether the tuned kernel can add it to scores of this shape. LibTorch says what is wrong with others.
bool suits_as_mask(const Tensor& mask, at::IntArrayRef scores) {
  return mask.is_cpu() && (mask.scalar_type() == at::kBool || kernels::is_tunable(mask)) && mask.dim() >= 2 &&
         at::is_expandable_to(mask.sizes(), scores) && !(mask.requires_grad() && at::GradMode::is_enabled());
}

/// Without the copies that `expand` stands for.
Tensor additive_mask(Tensor mask) {
  const NoAutocast exact;
  for (std::int64_t dim = 0; dim < mask.dim(); ++dim) {
    if (mask.stride(dim) == 0) mask = mask.slice(dim, 0, 1);
  }
  if (mask.scalar_type() != at::kBool) return mask;
  return mask.new_full(mask.sizes(), -HUGE_VAL, at::kFloat).masked_fill_(mask, 0);
}

}  // namespace

Tensors AttentionOfHeads::forward(const Tensors& inputs, const Context& context) {
  const Tensor mask = inputs.size() > 3 ? inputs[3] : Tensor();
  if (Tensor output = attend_tuned(inputs, mask, context); output.defined()) return {output};
  const auto given_mask = mask.defined() ? std::optional(saturated_attention_mask(mask, context.device)) : std::nullopt;
  return {at::scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], given_mask, options_.dropout,
                                           options_.causal, options_.scale, inputs[0].size(1) != inputs[1].size(1))};
}

Tensor AttentionOfHeads::attend_tuned(const Tensors& inputs, const Tensor& mask, const Context& context) const {
  const Tensor& queries = inputs[0];
  if (!kernels::is_tunable(queries) || queries.numel() == 0 || inputs[1].numel() == 0) return {};
  if (queries.size(1) % inputs[1].size(1) != 0) return {};
  if (mask.defined() && !suits_as_mask(mask, {queries.size(0), queries.size(1), queries.size(2), queries.size(2)})) {
    return {};
  }
  kernels::AttentionSettings settings{
      .heads = queries.size(1),
      .key_heads = inputs[1].size(1),
      .scale = options_.scale.value_or(1 / std::sqrt(static_cast<double>(queries.size(3)))),
      .causal = options_.causal,
      .dropout = options_.dropout,
      .key = context.key};
  const Tensor joint = options_.sees_through_views ? joint_projection(inputs) : Tensor();
  const Tensors rows = joint.defined()
                           ? Tensors{joint}
                           : Tensors{rows_of_heads(queries), rows_of_heads(inputs[1]), rows_of_heads(inputs[2])};
  if (!kernels::suits_attention(rows, settings)) return {};
  if (mask.defined()) settings.additive_mask = additive_mask(mask);
  return kernels::attention(rows, settings).unflatten(2, {settings.heads, -1}).transpose(1, 2);
}

}  // namespace trainctl
