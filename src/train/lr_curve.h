#pragma once

#include <cstdint>
#include <vector>

namespace trainctl {

/// The training losses of a range test, at rates that rise from step to step.
struct LrCurve {
  enum class Shape : std::uint8_t { valley, never_falls, never_rises };

  struct Verdict {
    Shape shape = Shape::never_falls;
    double suggested_lr = 0;  ///< Only for a valley.
  };

  std::vector<double> rates;
  std::vector<double> losses;  ///< All finite.
  bool has_diverged = false;   ///< The next loss, or its gradient, was not finite.

  /// Centred, so that it does not lag behind the rate.
  std::vector<double> smoothed() const;
  /// The loss that counts as blown up. There must be a point.
  double ceiling() const;
  bool has_blown_up() const;
  /// There must be a point.
  Verdict verdict() const;
};

}  // namespace trainctl
