#include "parallel/pipeline_order.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace trainctl {

std::vector<PipelineTask> pipeline_order(const PipelineShape& shape, std::int64_t stage) {
  const auto [stages, chunks, microbatches, is_interleaved] = shape;
  const std::int64_t passes = microbatches * chunks;
  std::int64_t warmup = stages - stage - 1;
  if (is_interleaved) warmup = microbatches == stages ? passes : (2 * warmup) + ((chunks - 1) * stages);
  warmup = std::min(warmup, passes);

  const auto task = [&](bool is_forward, std::int64_t number) -> PipelineTask {
    const std::int64_t chunk = number % (stages * chunks) / stages;
    return {is_forward, is_forward ? chunk : chunks - 1 - chunk,
            (number / (stages * chunks) * stages) + (number % stages)};
  };
  std::vector<PipelineTask> order;
  for (std::int64_t number = 0; number < passes + warmup; ++number) {
    if (number < passes) order.push_back(task(true, number));
    if (number >= warmup) order.push_back(task(false, number - warmup));
  }
  return order;
}

std::vector<std::size_t> balanced_cuts(const std::vector<double>& costs, std::size_t parts) {
  const std::size_t count = costs.size();
  std::vector<double> before(count + 1);
  std::partial_sum(costs.begin(), costs.end(), before.begin() + 1);

  // For the first `end` costs in `part + 1` runs: the least largest sum, and where the last run then starts.
  std::vector<double> least = before;
  std::vector starts(parts, std::vector<std::size_t>(count + 1));
  for (std::size_t part = 1; part < parts; ++part) {
    for (std::size_t end = count; end > part; --end) {
      least[end] = std::numeric_limits<double>::infinity();
      for (std::size_t start = end - 1; start >= part && before[end] - before[start] <= least[end]; --start) {
        const double largest = std::max(least[start], before[end] - before[start]);
        if (largest >= least[end]) continue;
        least[end] = largest;
        starts[part][end] = start;
      }
    }
  }
  std::vector<std::size_t> cuts(parts);
  for (std::size_t part = parts - 1, end = count; part > 0; --part) end = cuts[part] = starts[part][end];
  return cuts;
}

}  // namespace trainctl
