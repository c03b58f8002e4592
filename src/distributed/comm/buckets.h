#pragma once

#include <span>

#include "distributed/comm/group.h"

namespace trainctl::dist {

/// So many elements make a collective's latency small beside its transfer.
inline constexpr std::int64_t bucket_elements = 1 << 20;

using Collective = std::function<Pending(const Tensor& flat)>;

/// Starts a collective on tensors of one type as if they were one. Waiting puts its result into them.
[[nodiscard]] Pending coalesced(std::vector<Tensor> tensors, const Collective& collective);

/// Runs a collective on all the tensors, small ones together, and waits.
void in_buckets(std::span<const Tensor> tensors, const Collective& collective);

}  // namespace trainctl::dist
