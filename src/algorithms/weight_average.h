#pragma once

#include <map>

#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {

/// An algorithm that keeps a running average of the model's tensors.
class WeightAverage : public Algorithm {
 public:
  explicit WeightAverage(bool averages_buffers) : averages_buffers_(averages_buffers) {}

  void begin(State& state) final;
  NamedTensors tensors() const final { return averages_; }

 protected:
  /// Moves the average by `share` of the way to the model. The first call takes the model as it is.
  void update(const State& state, double share);
  void copy_to_model(const State& state) const;
  void swap_with_model(const State& state) const;

  std::int64_t updates_ = 0;

 private:
  struct Pairs {
    std::vector<Tensor> averages;
    std::vector<Tensor> own;

    void add(const Tensor& average, const Tensor& models) {
      averages.push_back(average);
      own.push_back(models);
    }
  };
  struct Lists {
    Pairs all;
    /// Those that may hold infinities: buffers, and parameters that start so. In any other, one ends the run.
    std::map<std::pair<at::DeviceType, at::ScalarType>, Pairs> unbounded;
  };

  Lists sorted_pairs(const State& state) const;
  void for_each_pair(const State& state,
                     const std::function<void(const Tensor& average, const Tensor& own)>& action) const;

  bool averages_buffers_;
  NamedTensors averages_;
  std::optional<Lists> lists_;  ///< Made at the first update, when the tensors are on their device.
};

}  // namespace trainctl
