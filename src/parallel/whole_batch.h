#pragma once

#include "core/state.h"

namespace trainctl {

// A WholeBatchLoss needs the outputs of all microbatches and ranks at once. So the model first runs on each microbatch
// without keeping anything, and the loss's gradient for those outputs is cached. Each microbatch then runs again, with
// the same dropout, and passes its part of that gradient back (Gao and others, 2021). A single microbatch runs once.

/// Of each microbatch, as training will give them.
std::vector<Tensor> outputs_without_gradients(State& state, const std::vector<Batch>& batches);

/// Sets `state.output_gradients`. It is a collective.
void cache_output_gradients(State& state, const std::vector<Batch>& batches, const std::vector<Tensor>& outputs);

/// A number that equals the microbatch's share of the loss, and has the cached gradient.
Tensor loss_with_cached_gradient(const State& state);

}  // namespace trainctl
