#pragma once

#include <optional>

#include "distributed/comm/backward.h"
#include "parallel/gathered_weights.h"
#include "parallel/gradient_shards.h"
#include "parallel/parallel_settings.h"
#include "parallel/replicated.h"

namespace trainctl {

/// Every rank runs the whole model on its share of the batch. Under ZeRO, each updates only its own rows.
class DataParallel final : public Replicated {
 public:
  DataParallel(const ParallelSettings& settings, std::int64_t grad_accum, State& state);

  bool is_sharded() const override { return zero_stage_ > 0; }
  bool infers_together() const override { return gathered_weights_.has_value(); }
  Tensor accumulate(State& state, Hooks& hooks, const LossScale& scale) override;
  Tensor gradient_norm(const State& state) const override;

 private:
  /// Returns what the gradient must be multiplied by for the ranks' to add up.
  double prepare_backward(const State& state);
  void backward(const State& state, double weight, bool is_last) const;

  std::int64_t grad_accum_;
  std::int64_t zero_stage_;
  SyncStrategy sync_;
  std::optional<dist::DdpReducer> averager_;
  std::optional<GradientShards> gradient_shards_;
  std::optional<GatheredWeights> gathered_weights_;
  bool is_watching_ = false;
};

}  // namespace trainctl
