#include "distributed/comm/row_collectives.h"

#include "core/row_shard.h"
#include "distributed/comm/buckets.h"

namespace trainctl::dist {

namespace {

std::int64_t longest_share(const Tensor& matrix, std::int64_t ranks) {
  return (matrix.size(0) + ranks - 1) / ranks * matrix.size(1);
}

/// Calls `copy` with each share of each matrix, and its place in `parts`.
void for_each_share(const std::vector<Tensor>& matrices, const Tensor& parts, const auto& copy) {
  const std::int64_t ranks = parts.size(0);
  std::int64_t start = 0;
  for (const Tensor& matrix : matrices) {
    const Tensor places = parts.narrow(1, start, longest_share(matrix, ranks));
    start += places.size(1);
    if (matrix.size(0) % ranks == 0) {
      copy(matrix.view({ranks, -1}), places);
      continue;
    }
    for (std::int64_t rank = 0; rank < ranks; ++rank) {
      const Tensor share = RowShard{rank, ranks, matrix.size(0)}.of(matrix).flatten();
      copy(share, places[rank].narrow(0, 0, share.numel()));
    }
  }
}

/// Runs the collective on a matrix with a row for each rank, which holds that rank's share of each of `matrices`.
Pending on_shares(const std::vector<Tensor>& matrices, std::int64_t ranks, const Collective& collective) {
  if (matrices.size() == 1 && matrices[0].size(0) % ranks == 0) return collective(matrices[0].view({ranks, -1}));
  std::int64_t width = 0;
  for (const Tensor& matrix : matrices) width += longest_share(matrix, ranks);
  const Tensor parts = matrices[0].new_zeros({ranks, width});
  for_each_share(matrices, parts, [](const Tensor& share, const Tensor& place) { place.copy_(share); });
  return [matrices, parts, wait = collective(parts)] {
    wait();
    for_each_share(matrices, parts, [](const Tensor& share, const Tensor& place) { share.copy_(place); });
  };
}

Pending on_rows(const std::vector<Tensor>& matrices, std::int64_t ranks, const Collective& collective) {
  std::vector<Pending> under_way;
  std::vector<Tensor> bucket;
  std::size_t bytes = 0;
  for (const Tensor& matrix : matrices) {
    if (matrix.nbytes() >= bucket_elements) {
      under_way.push_back(on_shares({matrix}, ranks, collective));
      continue;
    }
    bucket.push_back(matrix);
    bytes += matrix.nbytes();
    if (bytes < sizeof(float) * bucket_elements) continue;
    under_way.push_back(on_shares(std::exchange(bucket, {}), ranks, collective));
    bytes = 0;
  }
  if (!bucket.empty()) under_way.push_back(on_shares(bucket, ranks, collective));
  return [under_way = std::move(under_way)] {
    for (const Pending& wait : under_way) wait();
  };
}

}  // namespace

Pending all_gather_rows(const Group& group, std::span<const Tensor> tensors) {
  std::vector<Tensor> bytes;
  for (const Tensor& tensor : tensors) bytes.push_back(tensor.tensor_data().flatten(1).view(at::kByte));
  return on_rows(bytes, group.size(), [&](const Tensor& parts) { return group.all_gather_in_place(parts); });
}

Pending reduce_scatter_rows(const Group& group, std::span<const Tensor> tensors) {
  std::vector<Tensor> matrices;
  for (const Tensor& tensor : tensors) matrices.push_back(tensor.tensor_data().flatten(1));
  return on_rows(matrices, group.size(), [&](const Tensor& parts) { return group.reduce_scatter_in_place(parts); });
}

}  // namespace trainctl::dist
