#include "core/snapshot.h"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/cat.h>

#include <algorithm>

namespace trainctl {

Snapshot::Snapshot(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    const auto alike = std::ranges::find_if(
        groups_, [&](const Group& group) { return group.tensors[0].options().type_equal(tensor.options()); });
    (alike != groups_.end() ? *alike : groups_.emplace_back()).tensors.push_back(tensor.tensor_data());
  }
  for (Group& group : groups_) group.saved = group.flattened();
}

void Snapshot::restore() const {
  for (const Group& group : groups_) group.fill_from(group.saved);
}

void Snapshot::restore_if(const Tensor& condition) const {
  for (const Group& group : groups_) group.fill_from(group.saved.where(condition, group.flattened()));
}

Tensor Snapshot::Group::flattened() const {
  std::vector<Tensor> parts;
  parts.reserve(tensors.size());
  for (const Tensor& tensor : tensors) parts.push_back(tensor.flatten());
  return at::cat(parts);
}

void Snapshot::Group::fill_from(const Tensor& flat) const {
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    parts.push_back(flat.narrow(0, start, tensor.numel()).view(tensor.sizes()));
    start += tensor.numel();
  }
  at::_foreach_copy_(tensors, parts);
}

}  // namespace trainctl
