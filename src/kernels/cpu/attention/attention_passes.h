#pragma once

#include <cstdint>

#include "base/random.h"

namespace trainctl::kernels::attention_passes {

/// A head's width must be a multiple of this.
inline constexpr std::int64_t widest_vector = 16;

/// So many numbers to spare follow each head's bias, because the last queries need not fill their vectors.
inline constexpr std::int64_t bias_margin = 2 * widest_vector;

/// Values as [sample][position][head][channel], where a position may hold other things too.
struct Heads {
  float* start = nullptr;
  std::int64_t position_stride = 0;
};

struct Problem {
  std::int64_t positions = 0;  ///< Of a sample with its padding.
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

  Heads queries;
  Heads keys;
  Heads values;

  std::int64_t start_of(std::int64_t sample) const { return offsets != nullptr ? offsets[sample] : sample * positions; }
  std::int64_t length_of(std::int64_t sample) const { return start_of(sample + 1) - start_of(sample); }
  std::int64_t bias_stride() const { return (2 * positions) - 1 + bias_margin; }
  std::int64_t scratch_size() const { return 2 * widest_vector * (((soft_cap > 0 ? 4 : 3) * positions) + width); }
};

struct Gradients {
  Heads output;
  Heads queries;
  Heads keys;
  Heads values;
  float* scaled_bias = nullptr;  ///< For each sample, the bias's gradient times `scale` is added here.
};

// Scaled dot-product attention that never stores the matrix of scores. A job is one key head of one sample, with the
// query heads that share it. Scores are made for a few queries at a time, and
// made again for the backward pass, so they never leave the cache.

void forward(const Problem& problem, std::int64_t job, Heads output, float* scratch);
void backward(const Problem& problem, std::int64_t job, const Gradients& gradients, float* scratch);

}  // namespace trainctl::kernels::attention_passes
