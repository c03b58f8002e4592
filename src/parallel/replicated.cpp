#include "parallel/replicated.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "distributed/comm/buckets.h"
#include "distributed/comm/collectives.h"
#include "parallel/microbatches.h"

namespace trainctl {

namespace {

enum Total : std::uint8_t { loss, targets, stop, save, totals };

}  // namespace

bool Replicated::updates(const StoreEntry& parameter) const {
  return owners_.empty() || owner_of(parameter.tensor) == copies_.rank();
}

void Replicated::shard(const TensorStore& tensors) {
  TensorStore largest_first = tensors;
  std::erase_if(largest_first, [](const StoreEntry& entry) { return !entry.tensor.requires_grad(); });
  std::ranges::stable_sort(largest_first, std::greater{}, [](const StoreEntry& entry) { return entry.tensor.numel(); });
  std::vector<std::int64_t> loads(static_cast<std::size_t>(copies_.size()));
  for (const StoreEntry& entry : largest_first) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += entry.tensor.numel();
    owners_[entry.tensor.unsafeGetTensorImpl()] = static_cast<int>(lightest - loads.begin());
  }
}

int Replicated::owner_of(const Tensor& parameter) const {
  const auto owner = owners_.find(parameter.unsafeGetTensorImpl());
  return owner == owners_.end() ? 0 : owner->second;
}

void Replicated::finish_step(State& state) {
  // Parameters come from their owners. Buffers, such as batch norm's statistics, come from the first copy.
  for (int root = 0; copies_.size() > 1 && root < copies_.size(); ++root) {
    std::vector<Tensor> from_there;
    for (const StoreEntry& entry : state.tensors) {
      const bool is_buffer = root == 0 && !entry.is_parameter;
      if (is_buffer || (entry.tensor.requires_grad() && !owners_.empty() && owner_of(entry.tensor) == root)) {
        from_there.push_back(entry.tensor);
      }
    }
    dist::in_buckets(from_there, [&](const Tensor& flat) { return copies_.broadcast(root, flat.view(at::kByte)); });
  }
}

void Replicated::sum_gradients(const State& state) const {
  if (copies_.size() > 1) {
    dist::in_buckets(gradients_of(state.tensors), [&](const Tensor& flat) { return copies_.all_reduce(flat); });
  }
}

Tensor Replicated::norm_over_ranks(const State& state) const {
  TensorStore own = state.tensors;
  std::erase_if(own, [&](const StoreEntry& entry) { return !saves_state_of(entry); });
  return dist::all_reduce_sum_nograd(norm_of_gradients(state, own).square()).sqrt();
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
