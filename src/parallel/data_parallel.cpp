#include "parallel/data_parallel.h"

#include <ATen/ops/scalar_tensor.h>

#include "distributed/launch/progress.h"
#include "distributed/launch/session.h"
#include "parallel/microbatches.h"

namespace trainctl {

DataParallel::DataParallel(const ParallelSettings& settings, std::int64_t grad_accum, State& state)
    : Replicated(dist::world()),
      grad_accum_(grad_accum),
      zero_stage_(settings.zero_stage()),
      sync_(settings.sync_strategy.value_or(SyncStrategy::single_auto_sync)) {
  shard_rows(state.tensors, zero_stage_, copies_.rank(), copies_.size());
  if (zero_stage_ < 2) return;
  GradientShards& gradients = gradient_shards_.emplace(copies_);
  if (zero_stage_ == 3) gathered_weights_.emplace(state.model, state.tensors, copies_, gradients);
}

Tensor DataParallel::accumulate(State& state, Hooks& hooks, const LossScale& scale) {
  // Moving a parameter to its device drops its hooks, so they are not set before the first step.
  if (gradient_shards_ && !gathered_weights_ && !std::exchange(is_watching_, true)) {
    for (const StoreEntry& entry : state.tensors) {
      if (entry.placement.shard.is_part()) gradient_shards_->watch(entry.tensor);
    }
  }
  std::optional<Totals> totals;
  const bool may_start_again = state.automatic_microbatches.has_value();
  Microbatch& part = state.microbatch;
  in_microbatches(state, grad_accum_, copies_.size(), [&](const std::vector<Batch>& batches) {
    totals.emplace(state, true);
    for (std::int64_t index = 0; index < std::ssize(batches); ++index) {
      const bool is_last = index + 1 == std::ssize(batches);
      compute_outputs(state, hooks, batches[static_cast<std::size_t>(index)], index);
      compute_loss(state, hooks);
      totals->add(part.summed_loss);
      if (is_last && !may_start_again) totals->start_summing();

      hooks.fire(Event::before_backward, state);
      const double weight = totals->weight() * prepare_backward(state) * scale();
      backward(state, weight, is_last);
      if (gradient_shards_) gradient_shards_->send(1);
      if (gathered_weights_) gathered_weights_->finish_pass();
      hooks.fire(Event::after_backward, state);
      part = {};
    }
  });
  if (may_start_again) totals.value().start_summing();
  if (gradient_shards_) {
    // The shards' gradients are not in their parameters yet, so this sums only the others.
    sum_gradients(state.tensors);
    gradient_shards_->hand_over();
  } else if (!averager_ && !state.keeps_gradients_local) {
    sum_gradients(state.tensors);
  }
  return totals.value().finish(state);
}

double DataParallel::prepare_backward(const State& state) {
  if (gradient_shards_ || sync_ == SyncStrategy::forced_sync || state.keeps_gradients_local ||
      !copies_.reaches(state.model.device)) {
    return 1;
  }
  if (!averager_) {
    averager_.emplace(dist::parameters_behind(state.microbatch.summed_loss, tensors_of(state.tensors)), copies_);
  }
  return copies_.size();
}

void DataParallel::backward(const State& state, double weight, bool is_last) const {
  const Tensor& loss = state.microbatch.summed_loss;
  std::optional<dist::InCollective> averaging;
  if (averager_ && !state.keeps_gradients_local && (is_last || sync_ == SyncStrategy::multi_auto_sync)) {
    averager_->arm();
    averaging.emplace("all_reduce", dist::InCollective::Overlap::with_work);
    if (loss.is_cuda()) dist::mark_gpu_collective();
  }
  loss.backward(at::scalar_tensor(weight, loss.options()));
}

Tensor DataParallel::gradient_norm(const State& state) const {
  return gradient_shards_ ? norm_over_ranks(state) : norm_of(gradients_of(state.tensors), state);
}

}  // namespace trainctl
