#include "algorithms/weight_average.h"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/flatten_dense_tensors.h>
#include <ATen/ops/unflatten_dense_tensors.h>

namespace trainctl {
namespace {

/// A buffer such as a mask may hold infinities at any time, and interpolating from or to one gives NaN. There the
/// average takes the model's value. The tensors are joined, so the number of launches does not grow with theirs.
void replace_non_finite(const std::vector<Tensor>& averages, const std::vector<Tensor>& own) {
  const Tensor joined = at::flatten_dense_tensors(averages);
  const Tensor mended = joined.where(joined.isfinite(), at::flatten_dense_tensors(own));
  at::_foreach_copy_(averages, at::unflatten_dense_tensors(mended, averages));
}

}  // namespace

void WeightAverage::begin(State& state) {
  for (const StoreEntry& entry : state.tensors) {
    const bool is_statistic = !entry.is_parameter && entry.in_state_dict && entry.tensor.is_floating_point();
    if (entry.placement.is_held && (entry.tensor.requires_grad() || (averages_buffers_ && is_statistic))) {
      averages_[entry.name] = zeros_for(entry.tensor, entry.held_shape());
    }
  }
}

void WeightAverage::update(const State& state, double share) {
  if (!lists_) lists_ = sorted_pairs(state);
  const auto& [all, unbounded] = *lists_;
  const bool is_first = updates_++ == 0;
  if (all.own.empty()) return;
  if (is_first) {
    at::_foreach_copy_(all.averages, all.own);
  } else {
    at::_foreach_lerp_(all.averages, all.own, share);
    for (const auto& [kind, pairs] : unbounded) replace_non_finite(pairs.averages, pairs.own);
  }
}

WeightAverage::Lists WeightAverage::sorted_pairs(const State& state) const {
  Lists lists;
  for (const StoreEntry& entry : state.tensors) {
    const auto average = averages_.find(entry.name);
    if (average == averages_.end()) continue;
    const Tensor own = entry.tensor.tensor_data();
    lists.all.add(average->second, own);
    const bool may_be_infinite = !entry.is_parameter || own.isinf().any().item<bool>();
    if (!may_be_infinite || own.numel() == 0) continue;
    lists.unbounded[{own.device().type(), own.scalar_type()}].add(average->second, own);
  }
  return lists;
}

void WeightAverage::copy_to_model(const State& state) const {
  Pairs all;
  for_each_pair(state, [&](const Tensor& average, const Tensor& own) { all.add(average, own); });
  if (!all.own.empty()) at::_foreach_copy_(all.own, all.averages);
  // A frozen layer's copy of its weight goes by the version, which not every `_foreach_` kernel raises.
  for (const Tensor& own : all.own) own.unsafeGetTensorImpl()->bump_version();
}

void WeightAverage::swap_with_model(const State& state) const {
  for_each_pair(state, [](const Tensor& average, const Tensor& own) {
    const Tensor kept = own.clone();
    own.copy_(average);
    average.copy_(kept);
  });
}

void WeightAverage::for_each_pair(const State& state,
                                  const std::function<void(const Tensor&, const Tensor&)>& action) const {
  for (const StoreEntry& entry : state.tensors) {
    if (const auto average = averages_.find(entry.name); average != averages_.end()) {
      action(average->second, entry.tensor.tensor_data());
    }
  }
}

}  // namespace trainctl
