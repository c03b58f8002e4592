#pragma once

#include <deque>
#include <map>

#include "core/model.h"
#include "distributed/comm/group.h"

namespace trainctl {

/// ZeRO stages 2 and 3. As backward makes gradients, each rank gets the sum of its own rows, and drops the rest.
class GradientShards {
 public:
  explicit GradientShards(dist::Group group) : group_(group) {}
  GradientShards(GradientShards&&) = delete;

  /// Takes the parameter's gradient whenever autograd has made one, and sends it once a bucket is full.
  void watch(const Tensor& parameter);
  /// Takes a gradient of the whole parameter.
  void add(const Tensor& parameter, const Tensor& gradient);
  /// Starts to sum what has been added, once no more than `still_under_way` earlier buckets are.
  void send(std::size_t still_under_way);
  /// Makes the sums of all passes the parameters' gradients.
  void hand_over();

 private:
  struct Bucket {
    std::vector<Tensor> parameters;
    std::vector<Tensor> gradients;
    std::int64_t elements = 0;
  };

  void keep_own_rows(const Bucket& summed);

  dist::Group group_;
  std::vector<std::shared_ptr<void>> hooks_;
  Bucket filling_;
  std::deque<dist::Pending> under_way_;
  std::map<const void*, std::pair<Tensor, Tensor>> sums_;  ///< A parameter, and its rows of the gradient so far.
};

}  // namespace trainctl
