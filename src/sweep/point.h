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
  fs::path first_checkpoint;  ///< Empty with saving off.
  ExitCode exit_code = ExitCode::ok;
  /// What follows `trainctl fit`. The same words start the run, continue it, or report that it has finished.
  std::vector<std::string> arguments;
  std::vector<std::string> evaluation_keys;
  bool can_resume = false;
  bool changes_schedule = false;  ///< Its run is there already, has schedulers, and is made longer.
};

/// Validates every variation of the shared command line, and names its run. Variations that come to the same recipe
/// make one point. A recipe without a seed gets `seed`. `pauses` are the ends of the rounds of successive halving, if
/// any. Throws one Error with all the problems.
std::vector<Point> plan_points(const std::vector<std::string>& shared, const std::vector<Variation>& variations,
                               std::int64_t seed, const std::vector<std::string>& pauses);

}  // namespace trainctl
