#include "core/direction.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace trainctl {

bool improves(Direction direction, double value, double best, double margin) {
  if (std::isnan(best)) return !std::isnan(value);
  return (direction == Direction::max ? value - best : best - value) > margin;
}

std::string find_metric(std::string_view name, const std::vector<std::string>& known) {
  std::vector<std::string> matches;
  for (const std::string& metric : known) {
    if (metric == name) return metric;
    if (lower(metric).ends_with('/' + lower(name))) matches.push_back(metric);
  }
  if (matches.size() > 1) {
    std::erase_if(matches, [](const std::string& metric) { return metric.starts_with("metrics/train/"); });
  }
  if (matches.size() == 1) return matches[0];
  if (known.empty()) throw BadValue("there is no evaluation to give ", name, "; set val_dataset or val_fraction");
  throw BadValue(name, matches.empty() ? " is not measured" : " is ambiguous", "; choose from ",
                 join(matches.empty() ? known : matches, ", "));
}

}  // namespace trainctl
