#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/direction.h"
#include "sweep/launcher.h"
#include "sweep/point.h"

namespace trainctl {

struct SweepSettings {
  Sharing sharing;
  /// Successive halving keeps one run in `halving` at each of `pauses`. Without pauses every run goes to its end.
  std::int64_t halving = 2;
  std::vector<std::string> pauses;
  bool has_folds = false;
  std::string metric;  ///< Empty for the recipe's own, or else the training loss.
  std::optional<Direction> direction;
};

struct SweepOutcome {
  Table table;  ///< Best first.
  ExitCode code = ExitCode::ok;
};

/// Where successive halving ends its rounds, as shares of the run, so that about one of `points` is left at the end.
std::vector<std::string> halving_pauses(std::int64_t points, std::int64_t halving);

/// Runs the points that have not finished, and ranks them all.
SweepOutcome run_sweep(std::vector<Point> points, const SweepSettings& settings);

}  // namespace trainctl
