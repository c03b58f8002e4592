#include "parallel/gradient_shards.h"

#include "distributed/comm/backward.h"
#include "distributed/comm/buckets.h"

namespace trainctl {

void GradientShards::watch(const Tensor& parameter, int owner) {
  hooks_.push_back(dist::on_gradient(parameter, [this, parameter, owner] {
    if (!parameter.grad().defined()) return;
    Bucket& bucket = filling_[static_cast<std::size_t>(owner)];
    if (parameter.numel() >= dist::bucket_elements) send(owner);  // So that it goes alone, and is not copied.
    bucket.parameters.push_back(parameter);
    bucket.gradients.push_back(std::exchange(parameter.mutable_grad(), {}).contiguous());
    bucket.elements += parameter.numel();
    if (bucket.elements >= dist::bucket_elements) send(owner);
  }));
}

void GradientShards::send(int owner) {
  const Bucket bucket = std::exchange(filling_[static_cast<std::size_t>(owner)], {});
  if (bucket.parameters.empty()) return;
  for (; under_way_.size() > 1; under_way_.pop_front()) under_way_.front()();
  const dist::Pending wait =
      dist::coalesced(bucket.gradients, [&](const Tensor& flat) { return group_.reduce(owner, flat); });
  under_way_.emplace_back([this, bucket, owner, wait] {
    wait();
    for (std::size_t i = 0; owner == group_.rank() && i < bucket.parameters.size(); ++i) {
      const auto [sum, is_first] =
          sums_.try_emplace(bucket.parameters[i].unsafeGetTensorImpl(), bucket.parameters[i], bucket.gradients[i]);
      if (!is_first) sum->second.second.add_(bucket.gradients[i]);
    }
  });
}

void GradientShards::finish_pass() {
  for (int owner = 0; owner < group_.size(); ++owner) send(owner);
}

void GradientShards::hand_over() {
  for (; !under_way_.empty(); under_way_.pop_front()) under_way_.front()();
  for (auto& [key, sum] : sums_) sum.first.mutable_grad() = std::move(sum.second);
  sums_.clear();
}

}  // namespace trainctl
