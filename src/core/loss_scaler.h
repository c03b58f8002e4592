#pragma once

#include <cmath>
#include <cstdint>

#include "core/metrics.h"

namespace trainctl {

/// float16 loses small gradients, so backward starts from a multiple of the loss. That factor halves at each overflow,
/// and doubles after a run of steps without one.
struct LossScaler {
  double scale = 65536;
  std::int64_t window = 2000;
  std::int64_t clean_steps = 0;
  std::int64_t skipped_steps = 0;
  std::int64_t bad_losses = 0;  ///< In a row.

  /// Takes note of a step. False when skipping has no more hope.
  bool update(bool has_overflowed, bool is_loss_finite) {
    constexpr double least_scale = 0x1p-14;
    constexpr std::int64_t most_bad_losses = 5;  // The scale has no part in the forward pass.
    bad_losses = is_loss_finite ? 0 : bad_losses + 1;
    if (has_overflowed) {
      scale /= 2;
      clean_steps = 0;
      ++skipped_steps;
    } else if (++clean_steps >= window) {
      scale = std::min(2 * scale, 0x1p64);
      clean_steps = 0;
    }
    return scale >= least_scale && bad_losses < most_bad_losses;
  }

  Numbers save() const {
    return {
        {"scale", scale}, {"clean_steps", clean_steps}, {"skipped_steps", skipped_steps}, {"bad_losses", bad_losses}};
  }
  void load(const Numbers& saved) {
    scale = saved.at("scale");
    clean_steps = std::llround(saved.at("clean_steps"));
    skipped_steps = std::llround(saved.at("skipped_steps"));
    bad_losses = std::llround(saved.at("bad_losses"));
  }
};

}  // namespace trainctl
