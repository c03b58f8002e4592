#include "parallel/synchronised_norm.h"

#include <ATen/ops/batch_norm_backward_elemt.h>
#include <ATen/ops/batch_norm_backward_reduce.h>
#include <ATen/ops/batch_norm_elemt.h>
#include <ATen/ops/batch_norm_update_stats.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include "core/autocast.h"
#include "distributed/comm/collectives.h"
#include "kernels/autograd.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

namespace {

/// `count` is that of all ranks, and `variance` is biased. One value alone says nothing of a channel.
void update_running_statistics(const kernels::BatchNormState& state, const Tensor& mean, const Tensor& variance,
                               const Tensor& count) {
  const Tensor momentum = count.gt(1).to(at::kFloat).mul(state.momentum);
  state.running_mean.lerp_(mean.to(at::kFloat), momentum);
  state.running_var.lerp_(variance.mul(count.div(count.sub(1).clamp_min(1))).to(at::kFloat), momentum);
}

Tensor plain_norm_over(const dist::Group& group, const Tensor& images, const kernels::BatchNormState& state,
                       bool is_padding) {
  const std::int64_t channels = images.size(1);
  const auto by_channel = [](const Tensor& values) { return values.to(at::kFloat).view({1, -1, 1, 1}); };
  const auto over_ranks = [&](const Tensor& sums) {
    return dist::all_reduce_sum_grad(is_padding ? sums.mul(0) : sums, group);
  };

  const Tensor own_count = at::full({1}, images.numel() / channels, images.options().dtype(at::kDouble));
  const Tensor sums = over_ranks(at::cat({images.sum({0, 2, 3}).to(at::kDouble), own_count}));
  const Tensor count = sums[channels].detach().clamp_min(1);
  const Tensor mean = sums.narrow(0, 0, channels).div(count);
  const Tensor centred = images.sub(by_channel(mean));
  const Tensor variance = over_ranks(centred.square().sum({0, 2, 3}).to(at::kDouble)).div(count);

  update_running_statistics(state, mean.detach(), variance.detach(), count);
  return centred.mul(by_channel(variance.add(state.eps).rsqrt().mul(state.weight))).add(by_channel(state.bias));
}

/// With the kernels of PyTorch's SyncBatchNorm, which only CUDA has, and one collective in each direction.
Tensor fused_norm_over(const dist::Group& group, const Tensor& images, const kernels::BatchNormState& state,
                       bool is_padding) {
  const at::MemoryFormat layout = images.suggest_memory_format();
  const Tensor x = images.detach().contiguous(layout);
  const Tensor weight = state.weight.detach();
  const std::int64_t channels = x.size(1);

  // The ranks' sums of values, of squares and of ones. In float64 the variance survives the subtraction.
  const auto [own_mean, own_variance] = at::batch_norm_update_stats(x, {}, {}, 0);
  const Tensor sums = at::cat({own_mean, own_variance, own_mean.new_ones({1})}).to(at::kDouble);
  sums.narrow(0, channels, channels).addcmul_(sums.narrow(0, 0, channels), sums.narrow(0, 0, channels));
  sums.mul_(is_padding ? 0 : x.numel() / channels);
  group.all_reduce(sums)();

  const Tensor count = sums.narrow(0, 2 * channels, 1).clamp_min(1);
  const Tensor moments = sums.narrow(0, 0, 2 * channels).div(count).view({2, channels});
  moments[1].addcmul_(moments[0], moments[0], -1).clamp_min_(0);
  const Tensor statistics = moments.to(at::kFloat);
  const Tensor mean = statistics[0];
  const Tensor inverse_std = statistics[1].add(state.eps).rsqrt_();
  update_running_statistics(state, mean, statistics[1], count);

  const auto backward = [=, to_input = images.requires_grad()](const Tensor& incoming) -> Tensors {
    const Tensor grad = incoming.contiguous(layout);
    const auto [sum, centred_sum, of_weight, of_bias] =
        at::batch_norm_backward_reduce(grad, x, mean, inverse_std, weight, true, true, true);
    if (!to_input) return {Tensor(), of_weight, of_bias};
    const Tensor both = at::stack({sum, centred_sum});
    group.all_reduce(both)();
    // Padding had no part in the statistics.
    if (is_padding) return {at::zeros_like(x), of_weight, of_bias};
    return {at::batch_norm_backward_elemt(grad, x, mean, inverse_std, weight, both[0], both[1], count.to(at::kInt)),
            of_weight, of_bias};
  };
  return kernels::with_gradient("trainctl::sync_batch_norm_backward",
                                at::batch_norm_elemt(x, weight, state.bias.detach(), mean, inverse_std, state.eps),
                                {images, state.weight, state.bias}, backward);
}

Tensor normalise_over(const dist::Group& group, const Tensor& images, const kernels::BatchNormState& state,
                      bool is_padding) {
  if (images.is_cpu()) return plain_norm_over(group, widened(images), state, is_padding);
  return fused_norm_over(group, images, state, is_padding);
}

}  // namespace

int synchronise_batch_norms(Layer& root, const dist::Group& group) {
  int count = 0;
  for (const Child& child : all_layers(root)) {
    auto* norm = dynamic_cast<BatchNorm*>(child.layer);
    if (norm == nullptr) continue;
    ++count;
    if (group.size() > 1) norm->over_ranks = std::bind_front(normalise_over, group);
  }
  return count;
}

}  // namespace trainctl
