#pragma once

#include <deque>
#include <map>

#include "distributed/comm/group.h"

namespace trainctl {

/// ZeRO stage 2. As backward makes gradients, they are summed into their owners in buckets, and dropped elsewhere.
class GradientShards {
 public:
  explicit GradientShards(dist::Group group) : group_(group), filling_(static_cast<std::size_t>(group.size())) {}
  GradientShards(GradientShards&&) = delete;

  void watch(const Tensor& parameter, int owner);
  /// Called after each backward pass.
  void finish_pass();
  /// Makes the sums of all passes the gradients of this rank's own parameters.
  void hand_over();

 private:
  struct Bucket {
    std::vector<Tensor> parameters;
    std::vector<Tensor> gradients;
    std::int64_t elements = 0;
  };

  void send(int owner);

  dist::Group group_;
  std::vector<std::shared_ptr<void>> hooks_;
  std::vector<Bucket> filling_;  ///< For each owner.
  std::deque<dist::Pending> under_way_;
  std::map<const void*, std::pair<Tensor, Tensor>> sums_;  ///< A parameter, and its gradient so far.
};

}  // namespace trainctl
