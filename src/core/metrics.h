#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace trainctl {

/// Named numbers: the sums behind a metric, or what a component saves in a checkpoint.
using Numbers = std::map<std::string, double, std::less<>>;

/// Values to log, in the order that they were added.
using Metrics = std::vector<std::pair<std::string, double>>;

}  // namespace trainctl
