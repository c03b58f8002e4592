#include "parallel/replicated.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "distributed/comm/buckets.h"
#include "distributed/comm/collectives.h"
#include "distributed/comm/row_collectives.h"
#include "parallel/microbatches.h"

namespace trainctl {

namespace {

enum Total : std::uint8_t { loss, targets, stop, save, totals };

}  // namespace

void shard_rows(TensorStore& tensors, std::int64_t stage, std::int64_t rank, std::int64_t ranks) {
  if (stage == 0 || ranks == 1) return;
  for (StoreEntry& entry : tensors) {
    if (!entry.is_parameter || entry.shape.size() < 2 || entry.shape[0] < ranks || entry.numel() == 0) continue;
    if (stage < 3 && !entry.tensor.requires_grad()) continue;
    entry.placement.shard = {.index = rank, .count = ranks, .total_rows = entry.shape[0]};
    entry.placement.is_sliced = stage == 3;
  }
}

void Replicated::finish_step(State& state) {
  if (copies_.size() == 1) return;
  std::vector<Tensor> updated_in_parts;
  std::vector<Tensor> buffers;
  for (const StoreEntry& entry : state.tensors) {
    const TensorPlacement& place = entry.placement;
    if (place.shard.is_part() && !place.is_sliced && entry.tensor.requires_grad()) {
      updated_in_parts.push_back(entry.tensor);
    }
    if (!entry.is_parameter) buffers.push_back(entry.tensor);
  }
  dist::all_gather_rows(copies_, updated_in_parts)();
  // Buffers, such as batch norm's statistics, come from the first copy.
  dist::in_buckets(buffers, [&](const Tensor& flat) { return copies_.broadcast(0, flat.view(at::kByte)); });
}

void Replicated::sum_gradients(const TensorStore& tensors) const {
  if (copies_.size() > 1) {
    dist::in_buckets(gradients_of(tensors), [&](const Tensor& flat) { return copies_.all_reduce(flat); });
  }
}

Tensor Replicated::norm_over_ranks(const State& state) const {
  std::vector<Tensor> own;
  for (const StoreEntry& entry : state.tensors) {
    const Tensor& gradient = entry.tensor.grad();
    if (gradient.defined() && saves_state_of(entry)) own.push_back(entry.placement.shard.of(gradient));
  }
  return dist::all_reduce_sum_nograd(norm_of(own, state).square()).sqrt();
}

Replicated::Totals::Totals(const State& state, bool counts)
    : assumed_targets_(static_cast<double>(state.batch.samples_of_all_ranks)), sums_(at::zeros({totals}, at::kDouble)) {
  auto* sums = sums_.data_ptr<double>();
  if (counts && !state.batch.is_padding) sums[targets] = state.model.objective->count_targets(state.batch);
  sums[stop] = state.requests.stop ? 1 : 0;
  sums[save] = state.requests.save ? 1 : 0;
  // A loss scale must mean the same on any number of ranks, so it is worth waiting for the true count.
  if (state.loss_scaler) {
    const auto count = dist::all_reduce_sum_nograd(sums_[targets]).item<double>();
    assumed_targets_ = count > 0 ? count : 1;
  }
  loss_ = at::zeros({}, at::TensorOptions(at::kDouble).device(state.model.device));
}

void Replicated::Totals::add(const Tensor& summed_loss) { loss_.add_(summed_loss.tensor_data()); }

void Replicated::Totals::start_summing() {
  if (loss_.is_cpu()) sums_[loss].copy_(loss_);
  wait_ = dist::world().all_reduce(sums_);
}

Tensor Replicated::Totals::finish(State& state) const {
  wait_();
  const auto* sums = sums_.const_data_ptr<double>();
  state.agreed = {sums[stop] > 0, sums[save] > 0};
  const double divisor = sums[targets] > 0 ? sums[targets] : 1;
  if (divisor != assumed_targets_) scale_gradients(state.tensors, assumed_targets_ / divisor);
  return (loss_.is_cpu() ? sums_[loss] : dist::all_reduce_sum_nograd(loss_)).div(divisor);
}

}  // namespace trainctl
