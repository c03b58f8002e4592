#pragma once

#include <cstdint>

#include "base/random.h"
#include "kernels/cpu/elements.h"

namespace trainctl::kernels::attention_passes {

/// A head's width must be a multiple of this.
inline constexpr std::int64_t widest_vector = 16;
/// The most queries that are taken at a time.
inline constexpr std::int64_t widest_strip = 2 * widest_vector;

/// So many numbers to spare follow each head's bias, because the last queries need not fill their vectors.
inline constexpr std::int64_t bias_margin = widest_strip;

/// Of a key that the mask passes over. It is finite, so that a query without any key gives no NaN in the plain twin.
inline constexpr float masked_score = -1e30F;

/// A dense row of channels for each sample, head and position. Packed samples lie end to end, without a stride.
struct Heads {
  Elements start;
  std::int64_t sample_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t position_stride = 0;
};

/// What is added to the scores: a dense row over the keys for each sample, head and query. A stride may be 0.
struct AdditiveMask {
  const float* start = nullptr;
  std::int64_t sample_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t query_stride = 0;
};

struct Problem {
  std::int64_t positions = 0;  ///< Of a sample with its padding.
  std::int64_t past = 0;       ///< So many of them come from a cache, and have no queries. For the forward pass alone.
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t width = 0;
  float scale = 1;
  float soft_cap = 0;  ///< 0 for none.
  bool causal = false;
  std::int64_t window = 0;  ///< A query sees the keys that are less than this far from it. 0 for all.
  float dropout = 0;
  RandomKey key;
  const bool* mask = nullptr;    ///< [sample][position], or null.
  const bool* wanted = nullptr;  ///< The same for queries. Those after a sample's last may be skipped.
  /// The position in `Heads` that each sample starts at, and where the last ends. Null if all have their padding.
  const std::int64_t* offsets = nullptr;
  const float* bias = nullptr;  ///< [head][positions - 1 + query - key], or null.
  AdditiveMask additive_mask;
  std::int64_t splits = 1;  ///< So many jobs share the queries of a key head.

  Heads queries;
  Heads keys;
  Heads values;

  std::int64_t group() const { return heads / key_heads; }
  std::int64_t length_of(std::int64_t sample) const {
    return offsets != nullptr ? offsets[sample + 1] - offsets[sample] : positions;
  }
  Elements row_of(const Heads& of, std::int64_t sample, std::int64_t head, std::int64_t position) const {
    const std::int64_t first = offsets != nullptr ? offsets[sample] * of.position_stride : sample * of.sample_stride;
    return of.start + (first + (head * of.head_stride) + (position * of.position_stride));
  }
  std::int64_t bias_stride() const { return (2 * positions) - 1 + bias_margin; }
};

/// One key head of one sample, with the query heads that share it, or one of the splits of those.
struct Job {
  std::int64_t sample = 0;
  std::int64_t key_head = 0;
  std::int64_t split = 0;
};

/// Each split of a key head writes its share of the last three to a place of its own.
struct Gradients {
  Heads output;
  Heads queries;
  Heads keys;
  Heads values;
  float* bias = nullptr;  ///< Each sample adds to sums of its own here.
};

/// How many floats of scratch a pass takes.
inline std::int64_t scratch_size(const Problem& problem, bool is_backward) {
  const std::int64_t score_matrices = problem.soft_cap > 0 ? 4 : 3;
  const std::int64_t key_matrices = is_backward ? 4 : 2;
  return (widest_strip * ((4 * problem.width) + (score_matrices * problem.positions))) +
         (key_matrices * problem.positions * problem.width);
}

void forward(const Problem& problem, Job job, const Heads& output, float* scratch);
void backward(const Problem& problem, Job job, const Gradients& gradients, float* scratch);

}  // namespace trainctl::kernels::attention_passes
