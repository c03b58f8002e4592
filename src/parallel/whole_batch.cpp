#include "parallel/whole_batch.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones_like.h>

#include "distributed/comm/collectives.h"
#include "kernels/autograd.h"
#include "parallel/microbatches.h"

namespace trainctl {
namespace {

std::int64_t real_samples(const Batch& batch) { return batch.is_padding ? 0 : batch.size(); }

/// The rows of all ranks, of which each has `counts[rank]`. The gradient of any rank's loss reaches a row's owner.
Tensor rows_of_all_ranks(const Tensor& own, const Tensor& counts) {
  // A gather takes equal parts.
  std::vector<std::int64_t> filler = own.sizes().vec();
  const auto most = counts.max().item<std::int64_t>();
  filler[0] = most - own.size(0);
  std::vector<Tensor> parts = dist::all_gather_grad(at::cat({own, own.new_zeros(filler)})).split(most);
  for (std::int64_t rank = 0; Tensor& part : parts) part = part.slice(0, 0, counts[rank++].item<std::int64_t>());
  return at::cat(parts);
}

Tensor summed_loss_of_rank(const State& state, const Tensor& outputs, const Tensor& keys) {
  const WholeBatchLoss& loss = *state.model.objective->whole_batch_loss();
  if (state.data_ranks == 1) return loss.summed_loss_among(outputs, keys, 0, outputs.size(0));
  const Tensor counts = dist::all_gather_nograd(at::full({1}, outputs.size(0), at::kLong));
  const auto first = counts.slice(0, 0, state.data_rank).sum().item<std::int64_t>();
  const Tensor all_keys = rows_of_all_ranks(keys, counts);
  return loss.summed_loss_among(rows_of_all_ranks(outputs, counts), all_keys, first, first + outputs.size(0));
}

}  // namespace

std::vector<Tensor> outputs_without_gradients(State& state, const std::vector<Batch>& batches) {
  const at::NoGradGuard no_grad;
  std::vector<Tensor> outputs;
  for (const Batch& batch : batches) {
    state.microbatch.index = std::ssize(outputs);
    outputs.push_back(state.model.forward_for_loss(batch, Mode::train, microbatch_key(state))[0]);
  }
  return outputs;
}

void cache_output_gradients(State& state, const std::vector<Batch>& batches, const std::vector<Tensor>& outputs) {
  std::vector<std::int64_t> sizes;
  std::vector<Tensor> rows;
  std::vector<Tensor> keys;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    sizes.push_back(real_samples(batches[i]));
    rows.push_back(outputs[i].detach().slice(0, 0, sizes.back()));
    keys.push_back(state.model.objective->whole_batch_loss()->keys_of(batches[i]).slice(0, 0, sizes.back()));
  }
  const Tensor own = at::cat(rows).requires_grad_();
  const Tensor loss = summed_loss_of_rank(state, own, at::cat(keys));
  const Tensor gradient = kernels::gradients_for(loss, at::ones_like(loss), {own})[0];
  state.output_gradients = {gradient.split_with_sizes(sizes),
                            loss.detach().div(std::max<std::int64_t>(own.size(0), 1))};
}

Tensor loss_with_cached_gradient(const State& state) {
  const Microbatch& part = state.microbatch;
  const auto& [gradients, loss_a_sample] = state.output_gradients.value();
  const Tensor& gradient = gradients.at(static_cast<std::size_t>(part.index));
  const Tensor linear = part.outputs[0].slice(0, 0, gradient.size(0)).mul(gradient).sum();
  return linear.sub(linear.detach()).add(loss_a_sample.mul(gradient.size(0)));
}

}  // namespace trainctl
