#pragma once

#include <vector>

#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {

/// This rank's batch in up to `most` parts. All ranks get the same number, some of them padding if need be.
std::vector<Batch> split_for_accumulation(const Batch& batch, std::int64_t most, std::int64_t data_ranks);

/// The same in exactly `count` parts, as even as can be.
std::vector<Batch> split_evenly(const Batch& batch, std::int64_t count);

/// Calls `pass` with the batch's microbatches: up to `count`, or under `grad_accum: auto` as many as it takes. Then all
/// ranks start again whenever one runs out of memory, so `pass` must run no collective.
void in_microbatches(State& state, std::int64_t count, std::int64_t data_ranks,
                     const std::function<void(std::vector<Batch>)>& pass);

RandomKey microbatch_key(const State& state);

/// Makes `batch` the state's microbatch, and runs the whole model on it between the forward events.
void compute_outputs(State& state, Hooks& hooks, Batch batch, std::int64_t index);

/// Sets `state.microbatch.summed_loss` from its outputs, between the loss's events. Padding gives a loss of 0.
void compute_loss(State& state, Hooks& hooks);

std::vector<Tensor> gradients_of(const TensorStore& tensors);
void scale_gradients(const TensorStore& tensors, double factor);
/// A double on the model's device.
Tensor norm_of(const std::vector<Tensor>& gradients, const State& state);

}  // namespace trainctl
