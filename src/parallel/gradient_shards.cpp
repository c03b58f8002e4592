#include "parallel/gradient_shards.h"

#include "distributed/comm/backward.h"
#include "distributed/comm/buckets.h"
#include "distributed/comm/row_collectives.h"

namespace trainctl {

void GradientShards::watch(const Tensor& parameter) {
  hooks_.push_back(dist::on_gradient(parameter, [this, parameter] {
    if (!parameter.grad().defined()) return;
    add(parameter, std::exchange(parameter.mutable_grad(), {}));
    if (filling_.elements >= dist::bucket_elements) send(1);
  }));
}

void GradientShards::add(const Tensor& parameter, const Tensor& gradient) {
  filling_.parameters.push_back(parameter);
  filling_.gradients.push_back(gradient.contiguous());
  filling_.elements += gradient.numel();
}

void GradientShards::send(std::size_t still_under_way) {
  if (filling_.parameters.empty()) return;
  for (; under_way_.size() > still_under_way; under_way_.pop_front()) under_way_.front()();
  const Bucket bucket = std::exchange(filling_, {});
  under_way_.emplace_back([this, bucket, wait = dist::reduce_scatter_rows(group_, bucket.gradients)] {
    wait();
    keep_own_rows(bucket);
  });
}

void GradientShards::keep_own_rows(const Bucket& summed) {
  for (std::size_t i = 0; i < summed.parameters.size(); ++i) {
    const Tensor& whole = summed.gradients[i];
    const Tensor own = RowShard{group_.rank(), group_.size(), whole.size(0)}.of(whole);
    auto& [parameter, sum] = sums_[summed.parameters[i].unsafeGetTensorImpl()];
    parameter = summed.parameters[i];
    sum = sum.defined() ? sum.add_(own) : own.clone();
  }
}

void GradientShards::hand_over() {
  for (; !under_way_.empty(); under_way_.pop_front()) under_way_.front()();
  for (auto& [key, sum] : sums_) sum.first.mutable_grad() = std::move(sum.second);
  sums_.clear();
}

}  // namespace trainctl
