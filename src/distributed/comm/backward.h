#pragma once

#include <span>

#include "distributed/comm/group.h"

namespace c10d {
class Reducer;
}  // namespace c10d

namespace trainctl::dist {

// What reaches into autograd's backward pass. Its headers are slow to compile, so it is kept in one file.

/// Those of the parameters that `loss` depends on.
std::vector<Tensor> parameters_behind(const Tensor& loss, std::span<const Tensor> parameters);

/// Averages gradients over a group in buckets, each as soon as backward has filled it. It is the engine of PyTorch's
/// DDP.
class DdpReducer {
 public:
  /// Every backward pass must reach all the parameters.
  DdpReducer(const std::vector<Tensor>& parameters, const Group& group);

  /// Makes the next backward pass average. The others only accumulate.
  void arm() const;

 private:
  std::shared_ptr<c10d::Reducer> reducer_;
};

/// Calls `action` whenever backward has added to the parameter's gradient, for as long as the result lives.
[[nodiscard]] std::shared_ptr<void> on_gradient(const Tensor& parameter, std::function<void()> action);

/// One backward pass from several tensors.
void backward_from(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients);

}  // namespace trainctl::dist
