#pragma once

#include "core/layer.h"

namespace trainctl {

// T5's relative position bias (Raffel and others, 2020), as MPNet has it. Distances are sorted into buckets, and each
// head learns a score for each bucket. Half of the buckets are for keys after the query. In each half, the distances
// below 8 have one each, and from there on a bucket ends where the distance has grown by the root of 2.

inline constexpr std::int64_t relative_buckets = 32;

/// From a `table` of [buckets, heads] to [heads, 2 x positions - 1]. Column `positions - 1 + query - key` is that
/// key's.
Tensor bias_by_distance(const Tensor& table, std::int64_t positions, const Context& context);

/// Gives a weight that later layers share a name outside all of them. It passes its input on.
class SharedWeight final : public Layer {
 public:
  explicit SharedWeight(Tensor weight) : weight_(std::move(weight)) {}

  std::string kind() const override { return "shared_weight"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return inputs; }
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight_}}; }

 private:
  Tensor weight_;
};

}  // namespace trainctl
