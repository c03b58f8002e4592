#include "algorithms/weight_average.h"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_lerp.h>

namespace trainctl {

void WeightAverage::begin(State& state) {
  for (const StoreEntry& entry : state.tensors) {
    const bool is_statistic = !entry.is_parameter && entry.in_state_dict && entry.tensor.is_floating_point();
    if (entry.tensor.requires_grad() || (averages_buffers_ && is_statistic)) {
      averages_[entry.name] = entry.tensor.tensor_data().clone();
    }
  }
}

void WeightAverage::update(const State& state, double share) {
  if (!lists_) lists_ = sorted_pairs(state);
  const auto& [finite, unbounded] = *lists_;
  if (updates_++ == 0) {
    for (const Pairs* pairs : {&finite, &unbounded}) {
      if (!pairs->own.empty()) at::_foreach_copy_(pairs->averages, pairs->own);
    }
    return;
  }
  if (!finite.own.empty()) at::_foreach_lerp_(finite.averages, finite.own, share);
  const auto& [averages, own] = unbounded;
  for (std::size_t i = 0; i < averages.size(); ++i) {
    averages[i].copy_(own[i].where(own[i].isinf(), averages[i].lerp(own[i], share)));
  }
}

WeightAverage::Lists WeightAverage::sorted_pairs(const State& state) const {
  Lists lists;
  for_each_pair(state, [&](const Tensor& average, const Tensor& own) {
    Pairs& pairs = own.isinf().any().item<bool>() ? lists.unbounded : lists.finite;
    pairs.averages.push_back(average);
    pairs.own.push_back(own);
  });
  return lists;
}

void WeightAverage::copy_to_model(const State& state) const {
  Pairs all;
  for_each_pair(state, [&](const Tensor& average, const Tensor& own) {
    all.averages.push_back(average);
    all.own.push_back(own);
  });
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
