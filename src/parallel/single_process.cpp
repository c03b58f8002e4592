#include "parallel/single_process.h"

#include <ATen/ops/scalar_tensor.h>

#include "kernels/update.h"
#include "parallel/microbatches.h"

namespace trainctl {

double SingleProcess::accumulate(State& state, Hooks& hooks) {
  // Every target weighs the same, however unevenly the microbatches share them.
  const double targets = state.model.objective->count_targets(state.batch);
  const double weight = targets > 0 ? 1 / targets : 1;
  double loss = 0;
  Microbatch& part = state.microbatch;
  std::int64_t index = 0;
  for (Batch& batch : split_for_accumulation(state.batch, grad_accum_, 1)) {
    compute_outputs(state, hooks, std::move(batch), index++);
    compute_loss(state, hooks);

    hooks.fire(Event::before_backward, state);
    part.summed_loss.backward(at::scalar_tensor(weight, part.summed_loss.options()));
    hooks.fire(Event::after_backward, state);
    loss += weight * part.summed_loss.item<double>();
    part = {};
  }
  state.agreed = state.wishes;
  return loss;
}

double SingleProcess::gradient_norm(const State& state) const {
  return kernels::total_norm(gradients_of(state.tensors));
}

}  // namespace trainctl
