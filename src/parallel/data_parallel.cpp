#include "parallel/data_parallel.h"

#include <ATen/ops/scalar_tensor.h>

#include "distributed/session.h"
#include "kernels/update.h"
#include "parallel/microbatches.h"

namespace trainctl {

DataParallel::DataParallel(const ParallelSettings& settings, std::int64_t grad_accum, const TensorStore& tensors)
    : Replicated(dist::world()),
      grad_accum_(grad_accum),
      sync_(settings.sync_strategy.value_or(SyncStrategy::single_auto_sync)) {
  if (settings.zero_stage() > 0) shard(tensors);
  if (settings.zero_stage() < 2) return;
  gradient_shards_.emplace(copies_);
  for (const StoreEntry& entry : tensors) {
    if (entry.tensor.requires_grad()) gradient_shards_->watch(entry.tensor, owner_of(entry.tensor));
  }
}

double DataParallel::accumulate(State& state, Hooks& hooks) {
  Totals totals(state, true);
  Microbatch& part = state.microbatch;
  const std::vector<Batch> batches = split_for_accumulation(state.batch, grad_accum_, copies_.size());
  for (std::int64_t index = 0; index < std::ssize(batches); ++index) {
    const bool is_last = index + 1 == std::ssize(batches);
    compute_outputs(state, hooks, batches[static_cast<std::size_t>(index)], index);
    compute_loss(state, hooks);
    totals.add(part.summed_loss);
    if (is_last) totals.start_summing();

    hooks.fire(Event::before_backward, state);
    const double weight = totals.weight() * prepare_backward(state, is_last);
    part.summed_loss.backward(at::scalar_tensor(weight, part.summed_loss.options()));
    if (gradient_shards_) gradient_shards_->finish_pass();
    hooks.fire(Event::after_backward, state);
    part = {};
  }
  if (gradient_shards_) {
    gradient_shards_->hand_over();
  } else if (!averager_ && !state.keeps_gradients_local) {
    sum_gradients(state);
  }
  return totals.finish(state);
}

double DataParallel::prepare_backward(const State& state, bool is_last) {
  if (gradient_shards_ || sync_ == SyncStrategy::forced_sync || state.keeps_gradients_local) return 1;
  if (!averager_) {
    std::vector<Tensor> parameters(state.tensors.size());
    std::ranges::transform(state.tensors, parameters.begin(), &StoreEntry::tensor);
    averager_.emplace(dist::parameters_behind(state.microbatch.summed_loss, parameters), copies_);
  }
  if (is_last || sync_ == SyncStrategy::multi_auto_sync) averager_->arm();
  return copies_.size();
}

double DataParallel::gradient_norm(const State& state) const {
  return gradient_shards_ ? norm_over_ranks(state) : kernels::total_norm(gradients_of(state.tensors));
}

}  // namespace trainctl
