#pragma once

#include "sweep/run_table.h"

namespace trainctl {

/// One point's folds as one row: the mean of each number, and for `metrics/LABEL/NAME` the sample standard deviation as
/// `deviation/LABEL/NAME`. It has no numbers unless every fold has finished, on the same data.
RunRecord mean_of_folds(const std::vector<RunRecord>& folds, const std::string& name);

}  // namespace trainctl
