#include "parallel/microbatches.h"

#include "base/error.h"

namespace trainctl {

namespace {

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

RandomKey microbatch_key(const State& state) {
  return state.key.with("layers").with(state.clock.batch).with(state.microbatch.index).with(state.data_rank);
}

void compute_outputs(State& state, Hooks& hooks, Batch batch, std::int64_t index) {
  Microbatch& part = state.microbatch = {.batch = std::move(batch), .index = index};
  hooks.fire(Event::before_forward, state);
  part.outputs = state.model.forward(part.batch, Mode::train, microbatch_key(state));
  hooks.fire(Event::after_forward, state);
}

void compute_loss(State& state, Hooks& hooks) {
  Microbatch& part = state.microbatch;
  hooks.fire(Event::before_loss, state);
  part.summed_loss = state.model.summed_loss(part.outputs, part.batch);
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

}  // namespace trainctl
