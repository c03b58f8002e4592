#pragma once

#include <cstdint>

#include "core/strategy.h"

namespace trainctl {

/// Runs a batch through the whole model in this process, in up to `grad_accum` microbatches.
class SingleProcess final : public Strategy {
 public:
  explicit SingleProcess(std::int64_t grad_accum) : grad_accum_(grad_accum) {}

  Tensor accumulate(State& state, Hooks& hooks, const LossScale& scale) override;
  Tensor gradient_norm(const State& state) const override;

 private:
  std::int64_t grad_accum_;
};

}  // namespace trainctl
