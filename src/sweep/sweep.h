#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/direction.h"
#include "sweep/point.h"

namespace trainctl {

struct SweepSettings {
  std::int64_t at_once = 1;
  /// Successive halving keeps one run in this many after each round. Without it every run goes to its end.
  std::optional<std::int64_t> halving;
  std::string metric;  ///< Empty for the evaluation's accuracy, or else the training loss.
  std::optional<Direction> direction;
};

struct SweepOutcome {
  Table table;  ///< Best first.
  ExitCode code = ExitCode::ok;
};

/// Runs the points that have not finished, and ranks them all.
SweepOutcome run_sweep(std::vector<Point> points, const SweepSettings& settings);

}  // namespace trainctl
