#include "parallel/synchronised_norm.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>

#include "distributed/collectives.h"
#include "nn/weighted_layers.h"

namespace trainctl {

namespace {

Tensor normalise_over(const dist::Group& group, const Tensor& images, const kernels::BatchNormState& state,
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

  const Tensor momentum = count.gt(1).to(at::kFloat).mul(state.momentum);
  state.running_mean.lerp_(mean.detach().to(at::kFloat), momentum);
  state.running_var.lerp_(variance.detach().mul(count.div(count.sub(1).clamp_min(1))).to(at::kFloat), momentum);
  return centred.mul(by_channel(variance.add(state.eps).rsqrt().mul(state.weight))).add(by_channel(state.bias));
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
