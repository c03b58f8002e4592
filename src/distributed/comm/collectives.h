#pragma once

#include <optional>

#include "distributed/comm/group.h"
#include "distributed/launch/session.h"

namespace trainctl::dist {

// The collectives of `noether.core.distributed`. Every rank gives a tensor of the same shape and type, and gets that
// type back. The backward pass of a `_grad` form is a collective too, so every rank must run it.

/// Joined in the order of the ranks. A single number counts as a list of one.
Tensor all_gather_grad(const Tensor& x, std::int64_t batch_dim = 0, const Group& group = world());
Tensor all_gather_nograd(const Tensor& x, std::int64_t batch_dim = 0, const Group& group = world());

/// Undoes a strided sampler: row i of rank r comes at i x ranks + r, and only the first `max_length` rows are kept.
Tensor all_gather_nograd_clipped(const Tensor& x, std::optional<std::int64_t> max_length = std::nullopt,
                                 std::int64_t batch_dim = 0);

Tensor all_reduce_sum_grad(const Tensor& x, const Group& group = world());
Tensor all_reduce_sum_nograd(const Tensor& x, const Group& group = world());
Tensor all_reduce_mean_grad(const Tensor& x, const Group& group = world());
Tensor all_reduce_mean_nograd(const Tensor& x, const Group& group = world());

}  // namespace trainctl::dist
