#pragma once

#include "core/batch.h"

namespace trainctl {

/// One rank's share of a tensor under ZeRO: a range of its first dimension. The shares differ by at most one row.
struct RowShard {
  std::int64_t index = 0;
  std::int64_t count = 1;
  std::int64_t total_rows = 0;

  bool is_part() const { return count > 1; }
  std::int64_t begin() const { return total_rows * index / count; }
  std::int64_t rows() const { return (total_rows * (index + 1) / count) - begin(); }

  /// A view of those rows. A tensor that has only them stays as it is.
  Tensor of(const Tensor& tensor) const {
    return is_part() && tensor.size(0) == total_rows ? tensor.narrow(0, begin(), rows()) : tensor;
  }
  std::vector<std::int64_t> shape_of(at::IntArrayRef whole) const {
    std::vector<std::int64_t> shape = whole.vec();
    if (is_part()) shape[0] = rows();
    return shape;
  }
};

}  // namespace trainctl
