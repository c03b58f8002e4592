#include "parallel/single_process.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

#include "base/error.h"
#include "core/state.h"

namespace trainctl {

double SingleProcess::accumulate(State& state, Hooks& hooks) {
  constexpr std::int64_t data_rank = 0;
  const Model& model = state.model;
  const std::int64_t samples = state.batch.size();
  const std::int64_t stride = (samples + grad_accum_ - 1) / grad_accum_;
  // Every target weighs the same, however unevenly the microbatches share them.
  const double targets = model.objective->count_targets(state.batch);
  const double weight = targets > 0 ? 1 / targets : 1;
  const RandomKey key = state.key.with("layers").with(state.clock.batch);

  double loss = 0;
  Microbatch& part = state.microbatch;
  for (std::int64_t index = 0; index * stride < samples; ++index) {
    part.batch = state.batch.slice(index * stride, std::min((index + 1) * stride, samples));
    hooks.fire(Event::before_forward, state);
    part.outputs = model.forward(part.batch, Mode::train, key.with(index).with(data_rank));
    hooks.fire(Event::after_forward, state);

    hooks.fire(Event::before_loss, state);
    part.summed_loss = model.objective->summed_loss(part.outputs, part.batch);
    hooks.fire(Event::after_loss, state);

    if (!part.summed_loss.requires_grad()) {
      throw Error(ExitCode::bad_recipe,
                  "model: its loss depends on no parameter that is trained; freeze less, or change the model");
    }
    hooks.fire(Event::before_backward, state);
    part.summed_loss.backward(at::scalar_tensor(weight, part.summed_loss.options()));
    hooks.fire(Event::after_backward, state);

    loss += weight * part.summed_loss.item<double>();
    part = {};
  }
  return loss;
}

}  // namespace trainctl
