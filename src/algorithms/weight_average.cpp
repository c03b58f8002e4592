#include "algorithms/weight_average.h"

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
  const bool is_first = updates_++ == 0;
  // A buffer such as a mask may be infinite, and stays as it is.
  for_each_pair(state, [&](const Tensor& average, const Tensor& own) {
    average.copy_(is_first ? own : own.where(own.isinf(), average.lerp(own, share)));
  });
}

void WeightAverage::copy_to_model(const State& state) const {
  for_each_pair(state, [](const Tensor& average, const Tensor& own) { own.copy_(average); });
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
