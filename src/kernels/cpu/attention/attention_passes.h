#pragma once

#include <cstdint>

#include "base/random.h"

namespace trainctl::kernels::attention_passes {

/// A head's width must be a multiple of this.
inline constexpr std::int64_t widest_vector = 16;

/// Values as [sample][position][head][channel], where a position may hold other things too.
struct Heads {
  float* start = nullptr;
  std::int64_t position_stride = 0;
};

struct Problem {
  std::int64_t positions = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t width = 0;
  float scale = 1;
  float soft_cap = 0;  ///< 0 for none.
  bool causal = false;
  float dropout = 0;
  RandomKey key;
  const bool* mask = nullptr;    ///< [sample][position], or null.
  const bool* wanted = nullptr;  ///< The same for queries. Those after a sample's last may be skipped.

  Heads queries;
  Heads keys;
  Heads values;

  std::int64_t scratch_size() const { return 2 * widest_vector * (((soft_cap > 0 ? 4 : 3) * positions) + width); }
};

struct Gradients {
  Heads output;
  Heads queries;
  Heads keys;
  Heads values;
};

// Scaled dot-product attention that never stores the matrix of scores. A job is one key head of one sample, with the
// query heads that share it. Scores are made for a few queries at a time, and
// made again for the backward pass, so they never leave the cache.

void forward(const Problem& problem, std::int64_t job, Heads output, float* scratch);
void backward(const Problem& problem, std::int64_t job, const Gradients& gradients, float* scratch);

}  // namespace trainctl::kernels::attention_passes
