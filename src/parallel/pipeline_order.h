#pragma once

#include <cstdint>
#include <vector>

namespace trainctl {

struct PipelineShape {
  std::int64_t stages = 1;
  std::int64_t chunks = 1;  ///< A stage.
  std::int64_t microbatches = 1;
  bool is_interleaved = false;
};

struct PipelineTask {
  bool is_forward;
  std::int64_t chunk;
  std::int64_t microbatch;
};

/// What a stage does in a training step, in ColossalAI's order: some forward passes, then one of each in turn, then the
/// backward passes that are left.
std::vector<PipelineTask> pipeline_order(const PipelineShape& shape, std::int64_t stage);

/// Splits a row of costs into `parts` runs, none empty, whose largest sum is least. Returns where each starts.
std::vector<std::size_t> balanced_cuts(const std::vector<double>& costs, std::size_t parts);

}  // namespace trainctl
