#include "parallel/single_process.h"

#include <ATen/ops/scalar_tensor.h>

#include "parallel/microbatches.h"

namespace trainctl {

Tensor SingleProcess::accumulate(State& state, Hooks& hooks, const LossScale& scale) {
  // Every target weighs the same, however unevenly the microbatches share them.
  const double targets = state.model.objective->count_targets(state.batch);
  const double weight = targets > 0 ? 1 / targets : 1;

  Tensor loss;
  Microbatch& part = state.microbatch;
  in_microbatches(state, grad_accum_, 1, [&](std::vector<Batch> batches) {
    for (std::int64_t index = 0; Batch& batch : batches) {
      compute_outputs(state, hooks, std::move(batch), index);
      compute_loss(state, hooks);
      hooks.fire(Event::before_backward, state);
      part.summed_loss.backward(at::scalar_tensor(weight * scale(), part.summed_loss.options()));
      hooks.fire(Event::after_backward, state);
      const Tensor own = part.summed_loss.tensor_data();
      loss = index++ == 0 ? own : loss.to(at::kDouble).add(own);
      part = {};
    }
  });
  state.agreed = state.requests;
  return loss.mul(at::scalar_tensor(weight, at::kDouble));
}

Tensor SingleProcess::gradient_norm(const State& state) const { return norm_of(gradients_of(state.tensors), state); }

}  // namespace trainctl
