#pragma once

#include "train/assembly/assemble.h"

namespace trainctl {

/// Permutation importance (Breiman, 2001): by how much each metric gets worse on the first evaluator's rows when one
/// column is shuffled among them. It prints a table, in the order of the metric that `goal` ends in, and returns that.
std::vector<std::pair<std::string, Numbers>> permutation_importance(const Assembly& run, const std::string& goal);

}  // namespace trainctl
