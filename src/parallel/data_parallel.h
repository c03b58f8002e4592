#pragma once

#include <optional>

#include "distributed/comm/backward.h"
#include "parallel/gradient_shards.h"
#include "parallel/parallel_settings.h"
#include "parallel/replicated.h"

namespace trainctl {

/// Every rank runs the whole model on its share of the batch. Under ZeRO, each updates only its own parameters.
class DataParallel final : public Replicated {
 public:
  DataParallel(const ParallelSettings& settings, std::int64_t grad_accum, const TensorStore& tensors);

  Tensor accumulate(State& state, Hooks& hooks, const LossScale& scale) override;
  Tensor gradient_norm(const State& state) const override;

 private:
  /// Returns what the gradient must be multiplied by for the ranks' to add up.
  double prepare_backward(const State& state);
  void backward(const State& state, double weight, bool is_last) const;

  std::int64_t grad_accum_;
  SyncStrategy sync_;
  std::optional<dist::DdpReducer> averager_;
  std::optional<GradientShards> gradient_shards_;
  bool is_watching_ = false;
};

}  // namespace trainctl
