#pragma once

#include <span>

#include "distributed/comm/group.h"

namespace trainctl::dist {

// Collectives on contiguous tensors whose rows are shared out as `RowShard` says. They work in place. Small tensors
// travel together.

/// Each rank has filled its own rows, and gets the others.
[[nodiscard]] Pending all_gather_rows(const Group& group, std::span<const Tensor> tensors);
/// Each rank gets the sum over the ranks in its own rows.
[[nodiscard]] Pending reduce_scatter_rows(const Group& group, std::span<const Tensor> tensors);

}  // namespace trainctl::dist
