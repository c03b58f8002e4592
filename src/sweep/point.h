#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sweep/run_table.h"
#include "sweep/search_space.h"

namespace trainctl {

/// One valid run of a sweep.
struct Point {
  RunRecord record;
  fs::path folder;
  fs::path save_folder;  ///< Empty with saving off, as is the next.
  fs::path first_checkpoint;
  std::string row_name;  ///< The folds of one variation have the same.
  ExitCode exit_code = ExitCode::ok;
  /// What follows `trainctl fit`. The same words start the run, continue it, or report that it has finished.
  std::vector<std::string> arguments;
  std::vector<std::string> evaluation_keys;
  bool has_open_metrics = false;
  bool can_resume = false;
  bool may_use_gpu = false;
  bool has_same_data = false;  ///< Whether the run in its folder is known to be of the data as it is now.
};

/// What all the points of a sweep have in common.
struct SweepPlan {
  std::vector<std::string> arguments;
  std::int64_t seed = 0;            ///< For a recipe that has none.
  std::vector<std::string> pauses;  ///< The ends of the rounds of successive halving, if any.
  std::int64_t folds = 0;           ///< With folds, each variation makes a point for each.
};

/// Validates every variation of the shared command line, and names its run. Variations that come to the same recipe
/// make one point. Throws one Error with all the problems.
std::vector<Point> plan_points(const SweepPlan& plan, const std::vector<Variation>& variations);

}  // namespace trainctl
