#pragma once

#include <optional>
#include <string>

#include "recipe/recipe.h"
#include "train/assembly/ranks.h"
#include "train/lr_curve.h"

namespace trainctl {

struct RangeTestResult {
  LrCurve curve;
  std::optional<double> suggested_lr;
  std::string reason;  ///< Why no rate is suggested.
  bool is_interrupted = false;

  std::string to_json() const;
};

/// The learning-rate range test of Smith (2017). It trains in one process at a rate that rises exponentially, draws the
/// loss on stderr, and leaves no files. The recipe must suit `ranks`.
RangeTestResult range_test(const Recipe& recipe, Ranks ranks);

}  // namespace trainctl
