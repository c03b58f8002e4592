#pragma once

#include "kernels/cpu/attention/attention_passes.h"

namespace trainctl::kernels::attention_passes {

/// Whether there is one query for each head, as in decoding, and nothing is done to its scores but masking keys.
inline bool is_decoding_step(const Problem& problem) {
  return problem.past == problem.positions - 1 && problem.offsets == nullptr && problem.soft_cap == 0 &&
         problem.dropout == 0 && problem.bias == nullptr && problem.additive_mask.start == nullptr;
}

/// How many floats of scratch it takes.
inline std::int64_t decoding_scratch_size(const Problem& problem) {
  return problem.group() * ((2 * problem.width) + round_up(problem.positions, widest_vector));
}

/// `forward` for such a problem. The splits share out the query heads.
void decode(const Problem& problem, Job job, const Heads& output, float* scratch);

}  // namespace trainctl::kernels::attention_passes
