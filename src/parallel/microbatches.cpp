#include "parallel/microbatches.h"

#include <ATen/ops/_foreach_mul.h>

#include "base/error.h"
#include "base/log.h"
#include "core/device.h"
#include "distributed/comm/messages.h"
#include "kernels/update.h"
#include "parallel/saved_buffers.h"
#include "parallel/whole_batch.h"

namespace trainctl {

namespace {

bool fits(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (...) {
    if (!is_out_of_memory(std::current_exception())) throw;
    return false;
  }
}

Batch part_of(const Batch& batch, std::int64_t begin, std::int64_t end) {
  // Two samples, where there are, so that batch norm takes the padding.
  Batch part = begin < end ? batch.slice(begin, end) : batch.slice(0, std::min<std::int64_t>(2, batch.size()));
  part.is_padding = batch.is_padding || begin >= end;
  return part;
}

}  // namespace

std::vector<Batch> split_for_accumulation(const Batch& batch, std::int64_t most, std::int64_t data_ranks) {
  const std::int64_t largest_share =
      data_ranks == 1 ? batch.size() : (batch.samples_of_all_ranks + data_ranks - 1) / data_ranks;
  const std::int64_t stride = (largest_share + most - 1) / most;
  std::vector<Batch> parts;
  for (std::int64_t begin = 0; begin < largest_share; begin += stride) {
    parts.push_back(part_of(batch, begin, std::min(begin + stride, batch.size())));
  }
  return parts;
}

std::vector<Batch> split_evenly(const Batch& batch, std::int64_t count) {
  const auto border = [&](std::int64_t index) { return ((batch.size() * index) + count - 1) / count; };
  std::vector<Batch> parts;
  while (std::ssize(parts) < count) {
    parts.push_back(part_of(batch, border(std::ssize(parts)), border(std::ssize(parts) + 1)));
  }
  return parts;
}

void in_microbatches(State& state, std::int64_t count, std::int64_t data_ranks,
                     const std::function<void(std::vector<Batch>)>& pass) {
  const bool needs_whole_batch = state.model.objective->whole_batch_loss() != nullptr;
  state.output_gradients.reset();
  if (!state.automatic_microbatches) {
    std::vector<Batch> batches = split_for_accumulation(state.batch, count, data_ranks);
    if (needs_whole_batch && batches.size() > 1) {
      cache_output_gradients(state, batches, outputs_without_gradients(state, batches));
    }
    pass(std::move(batches));
    return;
  }
  const auto fit_on_all_ranks = [&](const std::vector<Batch>& batches) {
    // The gather stays outside the work that may fail on one rank alone.
    if (needs_whole_batch && (batches.size() > 1 || data_ranks > 1)) {
      std::vector<Tensor> outputs;
      if (dist::on_any_rank(!fits([&] { outputs = outputs_without_gradients(state, batches); }))) return false;
      cache_output_gradients(state, batches, outputs);
    }
    return !dist::on_any_rank(!fits([&] { pass(batches); }));
  };
  const SavedBuffers buffers(state.tensors);
  const bool has_batch_norm =
      std::ranges::any_of(state.tensors, [](const StoreEntry& entry) { return entry.name.ends_with("running_mean"); });
  const std::int64_t most =
      std::max<std::int64_t>(state.batch.samples_of_all_ranks / data_ranks / (has_batch_norm ? 2 : 1), 1);
  std::int64_t& found = *state.automatic_microbatches;
  while (!fit_on_all_ranks(split_evenly(state.batch, std::min(found, most)))) {
    state.microbatch = {};
    for (const StoreEntry& entry : state.tensors) entry.tensor.mutable_grad().reset();
    buffers.restore();
    if (found >= most) {
      throw Error(ExitCode::environment, "out of memory, even for ", has_batch_norm ? "two samples" : "one sample",
                  " at a time; make the model or the samples smaller, or use a pipeline");
    }
    found = std::min(2 * found, most);
    log::info("step ", state.clock.batch + 1, ": out of memory, so it is taken again with grad_accum ", found);
  }
}

RandomKey microbatch_key(const State& state) {
  return state.key.with("layers").with(state.clock.batch).with(state.microbatch.index).with(state.data_rank);
}

void compute_outputs(State& state, Hooks& hooks, Batch batch, std::int64_t index) {
  Microbatch& part = state.microbatch = {.batch = std::move(batch), .index = index};
  hooks.fire(Event::before_forward, state);
  part.outputs = state.model.forward_for_loss(part.batch, Mode::train, microbatch_key(state));
  hooks.fire(Event::after_forward, state);
}

void compute_loss(State& state, Hooks& hooks) {
  Microbatch& part = state.microbatch;
  hooks.fire(Event::before_loss, state);
  if (state.model.objective->whole_batch_loss() == nullptr) {
    part.summed_loss = state.model.summed_loss(part.outputs, part.batch, microbatch_key(state));
  } else {
    if (!state.output_gradients) cache_output_gradients(state, {part.batch}, {part.outputs[0]});
    part.summed_loss = loss_with_cached_gradient(state);
  }
  hooks.fire(Event::after_loss, state);
  if (!part.summed_loss.requires_grad()) {
    throw Error(ExitCode::bad_recipe,
                "model: its loss depends on no parameter that is trained; freeze less, or change the model");
  }
  if (part.batch.is_padding) part.summed_loss = part.summed_loss.mul(0);
}

std::vector<Tensor> gradients_of(const TensorStore& tensors) {
  std::vector<Tensor> gradients;
  for (const StoreEntry& entry : tensors) {
    if (entry.tensor.grad().defined()) gradients.push_back(entry.tensor.grad());
  }
  return gradients;
}

Tensor norm_of(const std::vector<Tensor>& gradients, const State& state) {
  return moved_to(state.fuses_norm ? kernels::total_norm(gradients) : kernels::plain_total_norm(gradients),
                  state.model.device);
}

void scale_gradients(const TensorStore& tensors, double factor) {
  if (const std::vector<Tensor> gradients = gradients_of(tensors); !gradients.empty()) {
    at::_foreach_mul_(gradients, factor);
  }
}

}  // namespace trainctl
