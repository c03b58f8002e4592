#include "nn/transformer/pooling.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>

#include <cmath>

#include "core/autocast.h"
#include "core/device.h"

namespace trainctl {
namespace {

/// Every mode but max is a weighted sum. `mask` is 1 for the tokens that count.
Tensor pooling_weights(Pooling mode, const Tensor& mask) {
  const auto sum_of = [](const Tensor& weights) { return weights.sum(1, true).clamp_min(1); };
  switch (mode) {
    case Pooling::cls: return mask.mul(mask.cumsum(1).eq(1));
    case Pooling::lasttoken: return mask.mul(mask.cumsum(1).eq(sum_of(mask)));
    case Pooling::mean_sqrt_len_tokens: return mask.div(sum_of(mask).sqrt());
    case Pooling::weightedmean: {
      const Tensor by_position = mask.mul(at::arange(1, mask.size(1) + 1));
      return by_position.div(sum_of(by_position));
    }
    default: return mask.div(sum_of(mask));
  }
}

Tensor pooled(Pooling mode, const Tensor& values, const Tensor& mask) {
  if (mode != Pooling::max) {
    return to_device_of(pooling_weights(mode, mask), values)
        .to(values.scalar_type())
        .unsqueeze(1)
        .bmm(values)
        .squeeze(1);
  }
  const Tensor is_left_out = to_device_of(mask.eq(0), values).unsqueeze(2);
  return std::get<0>(values.masked_fill(is_left_out, -HUGE_VAL).max(1)).masked_fill(is_left_out.all(1), 0);
}

}  // namespace

Tensors PoolTokens::forward(const Tensors& inputs, const Context& context) {
  const NoAutocast exact;
  const Tensor values = widened(inputs[0]);
  const Tensor attended = context.side_input("attention_mask");
  Tensor mask = attended.defined() ? attended.to(at::kFloat) : at::ones({values.size(0), values.size(1)});
  if (const Tensor skipped = context.side_input(unpooled_lengths); skipped.defined()) {
    mask = mask.mul(at::arange(values.size(1)).ge(skipped.unsqueeze(1)));
  }
  std::vector<Tensor> parts(modes_.size());
  std::ranges::transform(modes_, parts.begin(), [&](Pooling mode) { return pooled(mode, values, mask); });
  const Tensor joined = parts.size() == 1 ? parts[0] : at::cat(parts, 1);
  return {normalizes_ ? unit_vectors(joined) : joined};
}

Tensor unit_vectors(const Tensor& vectors) {
  constexpr double shortest_length = 1e-12;
  return vectors.div(vectors.norm(2, {-1}, true).clamp_min(shortest_length));
}

}  // namespace trainctl
