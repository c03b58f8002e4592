#include "distributed/comm/buckets.h"

#include <ATen/ops/cat.h>

#include <deque>
#include <map>

namespace trainctl::dist {

Pending coalesced(std::vector<Tensor> tensors, const Collective& collective) {
  for (Tensor& tensor : tensors) tensor = tensor.tensor_data().view(-1);
  if (tensors.size() == 1) return collective(tensors[0]);
  const Tensor flat = at::cat(tensors);
  return [tensors = std::move(tensors), flat, wait = collective(flat)] {
    wait();
    std::int64_t start = 0;
    for (const Tensor& tensor : tensors) {
      tensor.copy_(flat.narrow(0, std::exchange(start, start + tensor.numel()), tensor.numel()));
    }
  };
}

void in_buckets(std::span<const Tensor> tensors, const Collective& collective) {
  struct Bucket {
    std::vector<Tensor> tensors;
    std::int64_t elements = 0;
  };
  std::map<at::ScalarType, Bucket> filling;
  std::deque<Pending> under_way;
  const auto start = [&](std::vector<Tensor> members) {
    for (; under_way.size() > 2; under_way.pop_front()) under_way.front()();
    if (!members.empty()) under_way.push_back(coalesced(std::move(members), collective));
  };
  for (const Tensor& tensor : tensors) {
    Bucket& bucket = filling[tensor.scalar_type()];
    if (tensor.numel() >= bucket_elements / 4) {
      start({tensor});
      continue;
    }
    bucket.tensors.push_back(tensor);
    bucket.elements += tensor.numel();
    if (bucket.elements >= bucket_elements) start(std::exchange(bucket, {}).tensors);
  }
  for (auto& [type, bucket] : filling) start(std::move(bucket.tensors));
  for (const Pending& wait : under_way) wait();
}

}  // namespace trainctl::dist
