#pragma once

#include "optim/adam.h"

namespace trainctl {

/// As the torch_optimizer package has it, which Composer uses. PyTorch's own RAdam differs.
struct RAdam final : MomentOptimizer {
  static constexpr std::string_view key = "radam";
  static constexpr std::string_view summary = "Rectified Adam: plain momentum until the variance can be trusted.";

  kernels::UpdateRule rule(std::int64_t step, double rate) const override {
    const double longest = (2 / (1 - betas[1])) - 1;
    const double correction = bias_correction(1, step);
    const double length = longest - (2 * static_cast<double>(step) * (1 - correction) / correction);
    const double step_size = rate / bias_correction(0, step);
    if (length < 5) return kernels::AdamRule{decay_by_rate(rate), betas[0], betas[1], step_size, 0, 1};
    const double rectifier =
        std::sqrt(correction * (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length));
    return kernels::AdamRule{decay_by_rate(rate), betas[0], betas[1], step_size * rectifier, 1, eps};
  }
};

}  // namespace trainctl
