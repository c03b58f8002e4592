#pragma once

#include <map>
#include <string>

#include "recipe/recipe.h"
#include "train/run/run_stamps.h"

namespace trainctl {

/// Sets a sweep's points against the runs that are in their folders already.
class EarlierRuns {
 public:
  /// Gives the recipe another run name if the run of its own is of other data or weights, or would have to be stretched
  /// over a longer schedule. Throws if that run is of other settings. Returns whether a result in its folder is known
  /// to be of this data.
  bool resolve_run_name(const Recipe& recipe);

 private:
  /// Empty if the data cannot be read. The run will say why.
  const RunStamps& stamps_for(const Recipe& recipe);

  std::map<std::string, RunStamps> stamps_;
};

}  // namespace trainctl
